"""A search from start to end. Running it again resumes it, extends it or only reads it."""

import logging
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from evosearch import artifacts
from evosearch.config.compose import Recipe
from evosearch.errors import UserError
from evosearch.records import RunRecord, StudyRecord
from evosearch.reporting.progress import sweep_progress
from evosearch.studies import tags
from evosearch.studies.identity import digest
from evosearch.studies.ledger import Ledger
from evosearch.studies.parent import own_folder, running
from evosearch.studies.plan import Plan, make_plan
from evosearch.studies.reading import STUDY_FILE, read_study, trial_of
from evosearch.studies.stages import Stages
from evosearch.studies.trials import Trial
from evosearch.studies.tuning import Tuning
from evosearch.tracking.errors import disk_errors
from evosearch.tracking.secrets import redact
from evosearch.tracking.store import Store

log = logging.getLogger(__name__)


def run_search(recipe: Recipe, sweeps: Sequence[str] = ()) -> StudyRecord:
    """In the working directory's store. `sweeps` are overrides in Hydra's sweep syntax."""
    started = time.monotonic()
    return run_plan(make_plan(Store(create=False), recipe, sweeps), started)


def run_plan(plan: Plan, started: float, arguments: Sequence[str] = ()) -> StudyRecord:
    """`search.timeout` counts from `started`. `arguments` are kept for the report."""
    store, search = Store(), plan.search
    with own_folder(store, plan.name) as folder, disk_errors(folder):
        location = search.storage or str(folder / "journal.log")
        ledger = Ledger(location, plan.name, search.objective, plan.space)
        parent = _parent_run(store, plan, ledger, arguments)
        tuning = Tuning(plan, ledger)
        # If the study was given another storage, MLflow still knows its trials.
        for run in store.find(parent=parent.run_id, role="trial"):
            if (trial := trial_of(run)).number == len(tuning.trials):
                tuning.add(Trial(trial.number, trial.params, trial.reference))
        tuning.suspend()
        if parent.state != "complete" or tuning.unstarted:
            with running(store, parent), sweep_progress(plan.name, search.trials) as display:
                _describe(store, plan, parent)
                Stages(store, plan, parent, tuning, display, started).run()
        log.info("To browse it in Optuna: %s", shlex.join(["optuna-dashboard", redact(location)]))
    return read_study(store, plan.name)


def _parent_run(store: Store, plan: Plan, ledger: Ledger, arguments: Sequence[str]) -> RunRecord:
    ledger.claim(plan.identity)
    identity = digest(plan.identity)
    for parent in store.find(role="study", study=plan.name):
        if parent.tags[tags.IDENTITY] != identity:
            raise UserError(f"Study '{plan.name}' has other settings. Choose another search.name.")
        return parent
    if ledger.load():
        raise UserError(
            f"Study '{plan.name}' has trials in Optuna's storage but no run in {store}. "
            "Restore the run, or start anew under another search.name."
        )
    labels = {tags.IDENTITY: identity}
    if arguments:
        labels[tags.COMMAND] = shlex.join(map(redact, arguments))
    run_id = store.start(
        plan.settings, "study", plan.name, study=plan.name, tags=labels, start=plan.start,
        params={key: value for key, value in plan.identity.items() if key.startswith("search.")},
    )  # fmt: skip
    return store.get(run_id)


def _describe(store: Store, plan: Plan, parent: RunRecord) -> None:
    """Leaves with the run what `read_study` needs, even if a kill cut its creation short."""
    storage = plan.search.storage and redact(plan.search.storage)
    search = plan.search.model_copy(update={"storage": storage})
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        artifacts.write_inputs(plan.settings, plan.start, folder)
        (folder / STUDY_FILE).write_text(search.model_dump_json(indent=2), encoding="utf-8")
        for path in sorted(folder.iterdir()):
            store.attach(parent.run_id, path)
