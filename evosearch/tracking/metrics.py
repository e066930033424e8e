"""The numbers that a result leaves in MLflow. Every repeat's own curve is in its artifacts."""

from evosearch.results.training import CUT, FLAT, NOT_FINITE, Measure, Result, mean_series

Curve = list[tuple[int, float]]
"""Pairs of env steps and value."""

MAX_POINTS = 40
OBJECTIVE = "objective"
SCORE = "score"
"""A complete trial's objective. Pruned trials lack it, so sorting on it puts them last."""
NOISE = "noise"
"""On a winner and its baseline: how much the scores of the study's good trials varied by seed."""

_CURVES: dict[str, Measure] = {
    "train/best": "train_best",
    "train/mean": "train_mean",
    "validation/return": "validation_return",
}


def curves(result: Result) -> dict[str, Curve]:
    means = {}
    for name, measure in _CURVES.items():
        steps, values = mean_series((r.series(measure) for r in result.repeats), MAX_POINTS)
        means[name] = list(zip(map(int, steps), map(float, values), strict=True))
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
        NOT_FINITE: result.not_finite.total() or None,
        CUT: result.cut.total() or None,
        FLAT: result.flat_repeats or None,
    }
    own = {
        "validation/": result.validation_metrics,
        "test/": result.test_metrics,
        "test/saved_": result.saved_repeat.test_metrics,
    }
    values |= {prefix + name: mean for prefix, means in own.items() for name, mean in means.items()}
    return {name: value for name, value in values.items() if value is not None}
