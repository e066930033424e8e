"""A search from start to end. Running it again resumes, extends or joins it, or only reads it."""

import logging
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from evosearch.cluster.coordinator import Team
from evosearch.cluster.storage import Storage, open_storage
from evosearch.config.compose import Recipe
from evosearch.core.secrets import redact
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.provenance.identity import digest, require_same
from evosearch.results.records import RunRecord, StudyRecord
from evosearch.runs.studies import STUDY_FILE, read_study, trial_of
from evosearch.sweeps.context import Sitting, Sweep
from evosearch.sweeps.driver import Stages, announce, note_trials_left
from evosearch.sweeps.joining import SHARED_STORE
from evosearch.sweeps.launchers import Launcher, run_here
from evosearch.sweeps.ledger import Ledger
from evosearch.sweeps.plan import Plan, make_plan
from evosearch.sweeps.tuning import Tuning
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store
from evosearch.tuning.optuna_terms import directions
from evosearch.tuning.selection import finished_count
from evosearch.tuning.trials import Trial

log = logging.getLogger(__name__)


def run_search(recipe: Recipe, sweeps: Sequence[str] = ()) -> StudyRecord:
    """In the working directory's store. `sweeps` are overrides in Hydra's sweep syntax."""
    started = time.time()
    return run_plan(make_plan(Store(create=False), recipe, sweeps), started)


def run_plan(
    plan: Plan, started: float, arguments: Sequence[str] = (), launcher: Launcher | None = None
) -> StudyRecord:
    """`search.timeout` counts from `started`. `arguments` are kept for the report."""
    search = Search(plan, started, arguments)
    parent = launcher.run(search) if launcher else run_here(search)
    if parent.state != "complete":
        raise UserError(parent.reason or f"{plan.name} was stopped. The same command resumes it.")
    log.info(
        "To browse it in Optuna: %s", shlex.join(["optuna-dashboard", redact(search.location)])
    )
    return read_study(Store(), plan.name)


class Search(Sweep):
    def __init__(self, plan: Plan, started: float, arguments: Sequence[str]) -> None:
        self.name, self.size, self.lease = plan.name, plan.search.trials, plan.search.lease
        self.workers = plan.settings.workers
        self.backends = {plan.identity["backend"]}
        self.useful_jobs = plan.trials_at_once
        self.location = plan.search.storage or ""
        self._plan, self._started, self._arguments = plan, started, arguments

    def open(self, folder: Path) -> Storage:
        search = self._plan.search
        self.location = search.storage or str(folder / "journal.log")
        return open_storage(self.location, self.name, directions(search.objective))

    def find_parent(self, store: Store, storage: Storage) -> RunRecord | None:
        plan = self._plan
        ledger = Ledger(storage, plan.name, plan.space)
        ledger.check(plan.identity)
        for parent in store.find(role="study", study=plan.name):
            if parent.tags[Tag.IDENTITY] != digest(plan.identity):
                raise UserError(
                    f"Study '{plan.name}' has other settings. Choose another search.name."
                )
            return parent
        if ledger.load():
            raise UserError(
                f"Study '{plan.name}' has trials in Optuna's storage but no run in {store}. "
                "Restore the run, or start anew under another search.name. To join a search on "
                f"another machine, both need the same store. {SHARED_STORE}"
            )
        return None

    def begin(self, store: Store, team: Team, parent: RunRecord | None) -> tuple[RunRecord, bool]:
        tuning = Tuning(self._plan, team)
        tuning.ledger.claim(self._plan.identity)
        parent = parent or self._new_parent(store)
        tuning.refresh()
        if not team.others:
            # If the study was given another storage, MLflow still knows its trials.
            trials = map(trial_of, store.find(parent=parent.run_id, role="trial"))
            for trial in sorted(trials, key=lambda trial: trial.number):
                if trial.number == len(tuning.trials):
                    tuning.add(Trial(trial.number, trial.params, trial.reference))
        tuning.suspend()
        has_work = parent.state != "complete" or tuning.unstarted > 0
        if has_work and not team.others:
            self._describe(store, parent)
        return parent, has_work

    def work(self, sitting: Sitting) -> bool:
        return Stages(self._plan, sitting, self._started).run()

    def follow(self, sitting: Sitting) -> Callable[[], None]:
        tuning = Tuning(self._plan, sitting.team)
        sitting.team.storage.patiently(tuning.refresh)
        announce(self._plan, tuning, sitting, "the launcher's jobs")

        def show() -> None:
            sitting.team.storage.patiently(tuning.refresh)
            sitting.display.update(done=finished_count(tuning.trials), best=tuning.best)

        return show

    def wants_more(self, sitting: Sitting) -> bool:
        tuning = Tuning(self._plan, sitting.team)
        sitting.team.storage.patiently(tuning.refresh)
        if tuning.unstarted and self._plan.search.timeout:
            note_trials_left(tuning, sitting)
        return tuning.unstarted > 0 and not self._plan.search.timeout

    def tidy(self, team: Team) -> None:
        Tuning(self._plan, team).suspend()

    def require_unchanged(self) -> None:
        require_same(self._plan.identity, self._plan.settings, self._plan.start)

    def _new_parent(self, store: Store) -> RunRecord:
        plan = self._plan
        labels = {Tag.IDENTITY: digest(plan.identity)}
        if self._arguments:
            labels[Tag.COMMAND] = shlex.join(map(redact, self._arguments))
        run_id = store.start(
            plan.settings, "study", plan.name, study=plan.name, tags=labels, start=plan.start,
            params={k: value for k, value in plan.identity.items() if k.startswith("search.")},
        )  # fmt: skip
        return store.get(run_id)

    def _describe(self, store: Store, parent: RunRecord) -> None:
        """Leaves with the run what `read_study` needs, even if a kill cut its creation short."""
        plan = self._plan
        storage = plan.search.storage and redact(plan.search.storage)
        search = plan.search.model_copy(update={"storage": storage})
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            artifacts.write_inputs(plan.settings, plan.start, folder)
            (folder / STUDY_FILE).write_text(search.model_dump_json(indent=2), encoding="utf-8")
            for path in sorted(folder.iterdir()):
                store.attach(parent.run_id, path)
