"""A trial as the search sees it, and how trials compare."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev
from typing import Any

from evosearch.results.records import State

FINISHED: tuple[State, ...] = ("complete", "pruned", "failed")
DEFAULTS = 0
"""The number of the trial that runs the user's config as it is."""

_LEADERS = 5


@dataclass(frozen=True)
class Trial:
    number: int
    params: dict[str, Any]
    reference: str | None = None
    state: State = "running"
    scores: tuple[float, ...] = ()
    """The objective on each tuning seed that the trial finished."""
    steps_to_threshold: float | None = None
    """Only under the Pareto objective."""
    position: list[float] | None = None
    """Where CMA-ES drew the trial, in the unit cube."""

    @property
    def finished(self) -> bool:
        return self.state in FINISHED

    @property
    def score(self) -> float:
        return fmean(self.scores) if self.scores else -math.inf

    @property
    def values(self) -> list[float]:
        """One for each of the study's directions."""
        second = [] if self.steps_to_threshold is None else [self.steps_to_threshold]
        return [self.score, *second]


def pareto_front(trials: Iterable[Trial]) -> list[Trial]:
    """Complete trials that no other beats on both return and steps, best return first."""
    points = [
        (trial, trial.steps_to_threshold)
        for trial in trials
        if trial.state == "complete" and trial.steps_to_threshold is not None
    ]
    front: list[Trial] = []
    fewest = math.inf
    for trial, steps in sorted(points, key=lambda point: (-point[0].score, point[1])):
        if steps < fewest or trial.values == front[-1].values:
            front.append(trial)
            fewest = steps
    return front


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Complete trials by score (a Pareto front first), then pruned ones, then the rest."""
    front = {trial.number for trial in pareto_front(trials)}
    return sorted(
        trials,
        key=lambda t: (t.state != "complete", t.number not in front, -t.score, t.number),
    )


def clearly_behind(scores: Sequence[float], trials: Sequence[Trial]) -> bool:
    """Whether a trial's first scores trail every leader's on the same seeds, by more than noise."""
    leaders = [trial for trial in ranked(trials)[:_LEADERS] if trial.state == "complete"]
    if len(leaders) < _LEADERS:
        return False
    seeds = len(scores)
    # The median, because one stuck seed would make any gap look like noise.
    noise = median(stdev(leader.scores) for leader in leaders) / math.sqrt(seeds)
    return fmean(scores) < min(fmean(leader.scores[:seeds]) for leader in leaders) - noise
