"""A job: one config to train, a repeat at a time."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from evosearch.policies.saved import SavedPolicy
from evosearch.results.records import JobStatus, State
from evosearch.results.training import Result
from evosearch.settings.run import Settings
from evosearch.tuning.objectives import Objective


class JobHooks:
    """Told of each job, in the process that schedules it. A subclass must be picklable."""

    def on_start(self, name: str, settings: Settings) -> None:
        pass

    def on_end(
        self, name: str, settings: Settings, result: Result | None, reason: str | None
    ) -> None:
        pass


@dataclass(frozen=True, eq=False)
class Job:
    status: JobStatus
    """As it enters the sweep's record."""
    settings: Settings
    start: SavedPolicy | None = None
    objective: Objective | None = None
    share: float = 1.0
    """Of the full budget, for time estimates."""
    refusal: str | None = None
    """Why it fails without being tried."""
    planned: Settings | None = None
    """The settings that gave the sweep its identity, if they are not the job's own."""


@dataclass(eq=False)
class ActiveJob:
    job: Job
    status: JobStatus
    checkpoints: Path
    parts: dict[int, Result] = field(default_factory=dict)
    """The result of each repeat that has finished."""
    progress: dict[int, float] = field(default_factory=dict)
    setbacks: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    """By cause and repeat, since one fault can hit many repeats."""

    def result(self) -> Result:
        """What one process would have made of the repeats so far."""
        parts = [part for _, part in sorted(self.parts.items())]
        best = max(parts, key=lambda part: part.validation_return)
        repeats = tuple(part.repeats[0] for part in parts)
        return replace(best, settings=self.job.settings, repeats=repeats)

    def verdict(self) -> tuple[State, str | None]:
        """Its state now that another repeat has finished, and the reason for a failure."""
        result, objective = self.result(), self.job.objective
        if not math.isfinite(result.validation_return):
            return "failed", "Its validation return is not a finite number."
        if objective and not all(map(math.isfinite, objective.scores(result.repeats))):
            return "failed", f"No validation episode ended with a finite {objective.name}."
        return "complete" if len(self.parts) == self.job.settings.repeats else "running", None
