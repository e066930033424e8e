"""The numbers that a result leaves in MLflow. Every repeat's own curve is in its artifacts."""

from collections.abc import Sequence

import numpy as np

from evosearch.results import Result

Curve = list[tuple[int, float]]
"""Pairs of env steps and value."""

MAX_POINTS = 40
OBJECTIVE = "objective"
SCORE = "score"
"""A complete trial's objective. Pruned trials lack it, so sorting on it puts them last."""

_CURVES = {
    "train/best": "train_best",
    "train/mean": "train_mean",
    "validation/return": "validation_return",
}


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """Repeats end their generations at different steps, so each is interpolated to the same."""
    curves = [curve for curve in curves if curve]
    if not curves:
        return []
    known = np.unique([step for curve in curves for step, _ in curve])
    # Before a repeat's first point nothing is known of it; after its last, it keeps its level.
    known = known[known >= max(curve[0][0] for curve in curves)]
    steps = known[np.linspace(0, len(known) - 1, min(len(known), MAX_POINTS)).round().astype(int)]
    tables = [np.array(curve) for curve in curves]
    values = np.mean([np.interp(steps, table[:, 0], table[:, 1]) for table in tables], axis=0)
    return list(zip(steps.tolist(), values.tolist(), strict=True))


def curves(result: Result) -> dict[str, Curve]:
    means = {
        name: mean_curve(
            [
                [(p.steps, value) for p in repeat.curve if (value := getattr(p, field)) is not None]
                for repeat in result.repeats
            ]
        )
        for name, field in _CURVES.items()
    }
    # MLflow's tables show the value at the highest step: make that the chosen policies'.
    end = max(repeat.steps for repeat in result.repeats)
    means["validation/return"].append((end + 1, result.validation_return))
    return means


def finals(result: Result) -> dict[str, float]:
    values = {
        "env_steps": result.env_steps,
        "seconds": result.seconds,
        "steps_per_second": result.env_steps / result.seconds if result.seconds else None,
        "repeats": len(result.repeats),
        "test/return": result.test_return,
        "test/saved_return": result.saved_repeat.test_return,
    }
    return {name: value for name, value in values.items() if value is not None}
