"""A trial as the search sees it, and how trials compare."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from evosearch.core.tags import Tag
from evosearch.results.records import FINISHED, JobStatus, State

DEFAULTS = 0
"""The number of the trial that runs the user's config as it is."""

Params = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    number: int
    params: Params
    reference: str | None = None
    state: State = "running"
    scores: tuple[float, ...] = ()
    """The objective of each of its trainings, which all have fresh seeds."""
    steps_to_threshold: float | None = None
    """Only under the Pareto objective."""
    position: list[float] | None = None
    """Where CMA-ES drew the trial, in the unit cube."""
    reason: str | None = None
    """Why it failed."""
    share: float = 1.0
    """Of the budget, which it trains for."""
    halfway: float | None = None
    env: str | None = None
    """Under `search.envs`, this is only the trial's part on that env."""

    @classmethod
    def of(cls, job: JobStatus) -> "Trial":
        number, params = int(job.tags[Tag.TRIAL]), json.loads(job.tags[Tag.PARAMS])
        outcome = job.state, tuple(job.scores), job.steps_to_threshold
        trial = cls(number, params, job.tags.get(Tag.REFERENCE), *outcome, reason=job.reason)
        share, position = (json.loads(job.tags.get(k, "null")) for k in (Tag.SHARE, Tag.POSITION))
        trial = replace(trial, share=share or 1.0, halfway=job.halfway, position=position)
        return replace(trial, env=job.tags.get(Tag.ENV))

    @property
    def job(self) -> JobStatus:
        """The job that will train it."""
        tags = {Tag.TRIAL: str(self.number), Tag.PARAMS: json.dumps(self.params)}
        tags |= {Tag.REFERENCE: self.reference} if self.reference else {}
        tags |= {Tag.SHARE: str(self.share)} if self.share < 1 else {}
        tags |= {Tag.POSITION: json.dumps(self.position)} if self.position else {}
        return JobStatus(f"trial {self.number}", "trial", tags).on(self.env)

    @cached_property
    def key(self) -> str:
        """The same for trials of the same settings."""
        return json.dumps(self.params, sort_keys=True)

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
    """Complete trials by score (a Pareto front first), then the rest."""
    front = {trial.number for trial in pareto_front(trials)}
    return sorted(
        trials,
        key=lambda t: (t.state != "complete", t.number not in front, -t.score, t.number),
    )


def finished_count(trials: Sequence[Trial]) -> int:
    return sum(trial.finished for trial in trials)


def best_score(trials: Sequence[Trial]) -> float | None:
    return max((trial.score for trial in trials if trial.state == "complete"), default=None)
