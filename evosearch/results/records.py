"""What the store says about runs and studies, as plain data for reports and scripts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from evosearch.core.tags import Tag
from evosearch.settings.run import Settings
from evosearch.settings.search import SearchSettings

Role = Literal["run", "grid", "study", "trial", "finalist", "winner", "baseline"]
State = Literal["running", "complete", "pruned", "failed", "killed"]
"""Finalists and pruned trials occur only in the studies of evosearch 0.1."""
FINISHED: tuple[State, ...] = ("complete", "pruned", "failed")


@dataclass(frozen=True)
class JobStatus:
    """A sweep's record of one job. A job trains one config, and is shown as one MLflow run."""

    name: str
    """Unique within the sweep."""
    role: Role
    tags: dict[str, str] = field(default_factory=dict)
    state: State = "killed"
    """A job that waits for its first start is in the same state as one that was interrupted."""
    run_id: str | None = None
    scores: Sequence[float] = ()
    """The search's objective, for each repeat that finished."""
    steps_to_threshold: float | None = None
    halfway: float | None = None
    """The best validation return in the first half of the steps."""
    reason: str | None = None
    attempts: int = 0
    is_training: bool = False
    """Whether the present attempt has reached a worker."""
    deaths: int = 0
    """How often a process died while it trained this job."""

    @property
    def finished(self) -> bool:
        return self.state in FINISHED

    def on(self, env: str | None) -> "JobStatus":
        """Its part on one of `search.envs`. None stands for a study's only env."""
        if env is None:
            return self
        return replace(self, name=f"{self.name} on {env}", tags=self.tags | {Tag.ENV: env})


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    name: str
    env: str
    role: Role
    state: State
    started: datetime
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]
    folder: Callable[[], Path] = field(repr=False, compare=False)
    """Gives a local folder with the run's artifacts, fetching them if the store is remote."""
    deleted: bool = False

    @property
    def study(self) -> str | None:
        return self.tags.get(Tag.STUDY)

    @property
    def parent(self) -> str | None:
        return self.tags.get(Tag.PARENT)

    @property
    def reason(self) -> str | None:
        """Why the run failed or was killed."""
        return self.tags.get(Tag.REASON)


@dataclass(frozen=True)
class TrialRecord:
    number: int
    state: State
    params: dict[str, Any]
    """The searched keys that have an effect in this trial."""
    score: float | None
    """The objective, as a mean over the trial's trainings. Luck is part of it."""
    reference: str | None
    """`defaults`, `DE alone` or `NES alone`, for a reference trial."""
    run: RunRecord
    steps_to_threshold: float | None = None
    """Only under the Pareto objective, where `score` is the return."""
    on_front: bool = False
    share: float = 1.0
    """Of the budget, which the trial trained for."""
    expected: float | None = None
    """What the model expected of these settings, at the newest selection."""
    envs: dict[str, "TrialRecord"] = field(default_factory=dict)
    """Under `search.envs`, its part on each env, with that env's own score and run. Then `score`
    is pooled, and `run` is that of the first part, or of one that failed."""


@dataclass(frozen=True)
class Choice:
    """What the model made of a study's trials."""

    trials: int
    """How many had finished. This names the selection, and decides its held-out seeds."""
    winner: int
    expected: Sequence[float | None]
    """For each trial, by its number."""
    noise: float | None
    """How much one training's score deviates, among good settings. None if trials were few,
    or if the score is no return."""
    repeats: int
    """How many held-out seeds the winner and the baseline get."""


@dataclass(frozen=True)
class Effect:
    """How the expected score changes with one key, over the values that the trials covered."""

    key: str
    size: float
    """The expected score of the best value less that of the worst."""
    low: float
    high: float
    """The ends of the size's 95% interval."""
    is_clear: bool
    """Whether noise cannot explain it. Otherwise `best` and `good` mean little."""
    best: Any
    good: list[Any]
    """The options, or the run of `values`, that do about as well as the best."""
    edge: str | None
    """`low` or `high`, if the effect is clear and the best value is at that end of the range."""
    is_choice: bool
    values: list[Any]
    means: list[float]
    margins: list[float]
    """Half the width of each mean's 95% interval, relative to the other means."""


@dataclass(frozen=True)
class Selection:
    """One final selection. Winner and baseline are the same run when the defaults won."""

    trial: TrialRecord
    finalists: tuple[RunRecord, ...]
    """Only evosearch 0.1 trained any."""
    winner: RunRecord
    baseline: RunRecord
    noise: float | None = None
    """As in `Choice`, for the newest selection."""
    envs: dict[str, "Selection"] = field(default_factory=dict)
    """Under `search.envs`, its test on each env. Then the runs above are the first env's."""

    @property
    def parts(self) -> list["Selection"]:
        """One for each env of the study."""
        return list(self.envs.values()) or [self]


@dataclass(frozen=True)
class StudyRecord:
    name: str
    run: RunRecord
    settings: Settings
    search: SearchSettings
    trials: tuple[TrialRecord, ...]
    """Ranked: complete trials by score, then the rest."""
    selections: tuple[Selection, ...]
    """Oldest first. Empty until the first one has finished."""
    provisional: bool
    """True while trials remain that the newest selection has not seen."""
    effects: Callable[[], list[Effect]] = field(repr=False, compare=False)
