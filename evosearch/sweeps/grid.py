"""A plain `-m` sweep: every point is an ordinary run, and all share one parent."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from evosearch.cluster.coordinator import Team
from evosearch.cluster.storage import Storage, open_storage
from evosearch.core.secrets import redact
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.execution.runner import Job, Runner
from evosearch.provenance.identity import digest, identity_of, require_same
from evosearch.results.records import RunRecord, State
from evosearch.runs.warm_start import pin_start
from evosearch.settings.run import Settings
from evosearch.settings.search import LEASE_SECONDS
from evosearch.sweeps.context import Sitting, Sweep
from evosearch.sweeps.launchers import Launcher, run_here
from evosearch.tracking.store import Store
from evosearch.training import experiment

_RETRIES = 5


def run_grid(
    points: Mapping[str, Settings], launcher: Launcher | None = None
) -> tuple[RunRecord, list[RunRecord]]:
    """Gives the parent and its children. An unfinished grid of the same points is resumed."""
    grid = Grid(points)
    parent = launcher.run(grid) if launcher else run_here(grid)
    return parent, Store().find(parent=parent.run_id)


class Grid(Sweep):
    def __init__(self, points: Mapping[str, Settings]) -> None:
        self._jobs: list[Job] = []
        self._identities: dict[str, dict[str, Any]] = {}
        if len(set(map(redact, points))) < len(points):  # runs are known by their stored names
            raise UserError("The points of a grid cannot differ in a password alone.")
        existing = Store(create=False)
        for name, settings in points.items():
            try:
                backend = experiment.check(settings)
                settings, start = pin_start(existing, settings)
            except UserError as error:
                raise UserError(f"{name}: {error}") from None
            self._jobs.append(Job(name, "run", settings, start))
            self._identities[name] = identity_of(settings, backend, start)
        self._labels = {Tag.IDENTITY: digest(self._identities)}
        self.name, self.lease = f"grid-{self._labels[Tag.IDENTITY]}", LEASE_SECONDS
        self.backends = {identity["backend"] for identity in self._identities.values()}
        self.size = self.useful_jobs = len(points)
        counts = [s.workers for s in points.values() if s.workers != "auto"]
        self.workers = max(counts) if len(counts) == len(points) else "auto"

    def open(self, folder: Path) -> Storage:
        """A study with no trials, for the team's notes."""
        return open_storage(str(folder / "team.log"), self.name, ["maximize"])

    def find_parent(self, store: Store, storage: Storage) -> RunRecord | None:
        earlier = store.find(role="grid", tags=self._labels)
        return earlier[-1] if earlier and earlier[-1].state != "complete" else None

    def begin(self, store: Store, team: Team, parent: RunRecord | None) -> tuple[RunRecord, bool]:
        if parent is None:
            settings, swept = self._jobs[0].settings, _swept(self._jobs)
            run_id = store.start(settings, "grid", self.name, tags=self._labels, params=swept)
            parent = store.get(run_id)
        return parent, True

    def work(self, sitting: Sitting) -> bool:
        show = self.follow(sitting)
        with closing(Runner(sitting, _RETRIES, on_gpu=self._repeats_on_gpu())) as runner:

            def watch() -> None:
                show()
                if runner.pace.known:
                    sitting.display.update(seconds_left=runner.pace.seconds(runner.repeats_left))

            while not sitting.team.turn(partial(self._finish, sitting)):
                runner.run_all(self._jobs, watch)
        show()
        return False

    def _repeats_on_gpu(self) -> int:
        if self.backends != {"cuda"}:
            return 0
        points = [job.settings for job in self._jobs]
        fitting = min(experiment.Experiment(settings).most_together for settings in points)
        return min(sum(settings.repeats for settings in points), fitting)

    def _finish(self, sitting: Sitting) -> bool:
        """In a turn, since a command that joins tries the failed points again."""
        if sitting.team.ended_count < self.size:
            return False
        failures = len(sitting.team.failures)
        reason = f"{failures} of {self.size} runs failed." if failures else None
        state: State = "failed" if failures else "complete"
        sitting.store.finish(sitting.parent.run_id, state, reason=reason)
        return True

    def follow(self, sitting: Sitting) -> Callable[[], None]:
        return lambda: sitting.display.update(done=sitting.team.ended_count)

    def require_unchanged(self) -> None:
        for job in self._jobs:
            require_same(self._identities[job.name], job.settings, job.start)


def _swept(jobs: list[Job]) -> dict[str, list[Any]]:
    """The values of each key on which the points differ."""
    values: dict[str, list[Any]] = defaultdict(list)
    for job in jobs:
        for key, value in job.settings.flat().items():
            if value not in values[key]:
                values[key].append(value)
    return {key: taken for key, taken in values.items() if len(taken) > 1}
