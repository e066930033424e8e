"""What a training is worth to a search. Only validation episodes count."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from evosearch.results.training import Repeat
from evosearch.settings.search import OBJECTIVES


@dataclass(frozen=True)
class Objective:
    name: str
    threshold: float | None

    def scores(self, repeats: Sequence[Repeat]) -> tuple[float, ...]:
        if self.name not in OBJECTIVES:
            return tuple(repeat.validation_metrics[self.name] for repeat in repeats)
        if self.name == "auc":
            return tuple(map(_mean_height, repeats))
        return tuple(repeat.validation_return for repeat in repeats)

    def steps_to_threshold(self, repeats: Sequence[Repeat]) -> float | None:
        """A training that never gets there counts with all its steps."""
        if self.name != "pareto" or self.threshold is None:
            return None
        return fmean(
            next((steps for steps, value in _curve(r) if value >= self.threshold), r.steps)
            for r in repeats
        )

    def halfway(self, repeats: Sequence[Repeat]) -> float | None:
        """The best validation return in the first half of the steps, if any was measured."""
        early = [[value for steps, value in _curve(r) if 2 * steps <= r.steps] for r in repeats]
        return fmean(map(max, early)) if all(early) and self.name in OBJECTIVES else None

    def metrics(self, repeats: Sequence[Repeat]) -> dict[str, float]:
        metrics = {"objective": fmean(self.scores(repeats))}
        steps = self.steps_to_threshold(repeats)
        return metrics if steps is None else metrics | {"steps_to_threshold": steps}


def _curve(repeat: Repeat) -> list[tuple[int, float]]:
    validated = [
        (point.steps, point.validation_return)
        for point in repeat.curve
        if point.validation_return is not None
    ]
    return [*validated, (repeat.steps, repeat.validation_return)]


def _mean_height(repeat: Repeat) -> float:
    """The area under the validation curve, per step. The first value stands for the start."""
    steps, values = zip(*_curve(repeat), strict=True)
    return float(np.trapezoid((values[0], *values), (0, *steps))) / repeat.steps
