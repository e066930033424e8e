"""What a run produces, as plain data."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

import numpy as np

from evosearch.core.arrays import Doubles
from evosearch.core.intervals import finite_mean
from evosearch.policies.saved import SavedPolicy
from evosearch.settings.run import Settings

Phase = Literal["de", "nes"]
Measure = Literal["train_best", "train_mean", "validation_return"]
Series = tuple[Doubles, Doubles]
"""Env steps, and a value at each."""

NOT_FINITE, CUT = "episodes/not_finite", "episodes/cut"
"""The metrics that count a run's episodes of these kinds, where it had any."""
FLAT = "flat_repeats"
"""The metric that counts its trainings that never saw two different scores."""


@dataclass(frozen=True)
class Point:
    """One generation of a learning curve. Only some generations are validated."""

    generation: int
    steps: int
    phase: Phase
    train_best: float
    train_mean: float
    validation_return: float | None


@dataclass(frozen=True)
class Progress:
    repeat: int
    share: float
    """How much of this repeat's budget is spent, from 0 to 1."""
    point: Point


@dataclass(frozen=True)
class Repeat:
    """One training, on a seed of its own. The returns are those of the policy that it chose."""

    seed: int
    curve: tuple[Point, ...]
    steps: int
    seconds: float
    validation_return: float
    test_return: float | None = None
    """The mean over the test episodes whose return was finite; NaN if there was none."""
    not_finite: dict[str, int] = field(default_factory=dict)
    """How many `train`, `validation` and `test` episodes had a NaN or infinite return."""
    cut: dict[str, int] = field(default_factory=dict)
    """How many of each were cut at `step_cap`, which only an env with no time limit has."""
    step_cap: int | None = None
    flat: bool = False
    """Every member of every generation had the same score."""
    validation_metrics: dict[str, float] = field(default_factory=dict)
    """The mean of each of `env.metrics`, over the episodes in which it was finite."""
    test_metrics: dict[str, float] = field(default_factory=dict)

    def series(self, measure: Measure) -> Series:
        """Of the generations that have this measure."""
        table = np.array([(p.steps, getattr(p, measure)) for p in self.curve], float).reshape(-1, 2)
        steps, values = table[np.isfinite(table[:, 1])].T
        return steps, values


@dataclass(frozen=True)
class Result:
    settings: Settings
    backend: str
    repeats: tuple[Repeat, ...]
    """Fewer than `settings.repeats` when the run was pruned."""
    policy: SavedPolicy
    """That of the repeat with the best validation return."""
    reproducible: bool
    """False when the env gave two different episodes for one seed."""

    @property
    def saved_repeat(self) -> Repeat:
        return max(self.repeats, key=lambda repeat: repeat.validation_return)

    @property
    def validation_return(self) -> float:
        return fmean(repeat.validation_return for repeat in self.repeats)

    @property
    def test_returns(self) -> list[float]:
        """One for each repeat; empty for a run that was not tested."""
        return [repeat.test_return for repeat in self.repeats if repeat.test_return is not None]

    @property
    def test_return(self) -> float | None:
        return finite_mean(self.test_returns) if self.test_returns else None

    def test_values(self, metric: str) -> list[float]:
        """As `test_returns`, for one of `env.metrics`."""
        return [repeat.test_metrics[metric] for repeat in self.repeats if repeat.test_metrics]

    @property
    def validation_metrics(self) -> dict[str, float]:
        return _means([repeat.validation_metrics for repeat in self.repeats])

    @property
    def test_metrics(self) -> dict[str, float]:
        return _means([repeat.test_metrics for repeat in self.repeats if repeat.test_metrics])

    @property
    def not_finite(self) -> Counter[str]:
        return sum((Counter(repeat.not_finite) for repeat in self.repeats), Counter())

    @property
    def cut(self) -> Counter[str]:
        return sum((Counter(repeat.cut) for repeat in self.repeats), Counter())

    @property
    def flat_repeats(self) -> int:
        return sum(repeat.flat for repeat in self.repeats)

    @property
    def env_steps(self) -> int:
        return sum(repeat.steps for repeat in self.repeats)

    @property
    def seconds(self) -> float:
        return sum(repeat.seconds for repeat in self.repeats)


def _means(metrics: list[dict[str, float]]) -> dict[str, float]:
    names = metrics[0] if metrics else ()
    return {name: finite_mean(each[name] for each in metrics) for name in names}


def mean_series(series: Iterable[Series], most_points: int) -> Series:
    """Repeats end their generations at different steps, so each is interpolated to the same."""
    curves = [curve for curve in series if curve[0].size]
    if not curves:
        return np.empty(0), np.empty(0)
    known = np.unique(np.concatenate([steps for steps, _ in curves]))
    # Before a repeat's first point nothing is known of it; after its last, it keeps its level.
    known = known[known >= max(steps[0] for steps, _ in curves)]
    grid = known[np.linspace(0, known.size - 1, min(known.size, most_points)).round().astype(int)]
    return grid, np.mean([np.interp(grid, *curve) for curve in curves], axis=0)
