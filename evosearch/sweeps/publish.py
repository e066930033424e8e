"""The files that a study leaves with its MLflow runs."""

import json
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from evosearch.cluster.trial_store import TrialStore
from evosearch.core.secrets import redact
from evosearch.results.records import Choice, State, StudyRecord
from evosearch.runs.studies import STUDY_FILE, RecordCopy
from evosearch.sweeps.marks import mark_runs
from evosearch.sweeps.plan import Plan
from evosearch.sweeps.winner_file import winner_yaml
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store

log = logging.getLogger(__name__)


def publish_inputs(store: Store, record: TrialStore, plan: Plan) -> None:
    """The settings that readers need, even if a kill cut short the making of the parent run."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        artifacts.write_inputs(plan.settings, plan.start, folder)
        (folder / STUDY_FILE).write_text(json.dumps(plan.search.tree(), indent=2), encoding="utf-8")
        for path in sorted(folder.iterdir()):
            store.attach(record.parent_id, path)


def publish_record(store: Store, record: TrialStore, state: State) -> None:
    identity, choice = record.user_attrs["identity"], record.attrs.get("choice")
    copy = RecordCopy(
        record.attrs["id"], identity, state, record.jobs(), choice and Choice(**choice)
    )
    copy.write(store, record.parent_id)


def winners_metrics(study: StudyRecord) -> dict[str, float]:
    """What the parent run shows. With several envs, each name ends in the env's."""
    selection = study.selections[-1]
    parts = {f"/{env}": part for env, part in selection.envs.items()} or {"": selection}
    return {
        f"{name}{suffix}": value
        for suffix, part in parts.items()
        for name, value in part.winner.metrics.items()
        if name.startswith(("validation/", "test/"))
        and name.partition("/")[2].removeprefix("saved_") in ("return", *study.settings.env.metrics)
    }


def publish(store: Store, study: StudyRecord) -> None:
    """For a finished study. None of these files is worth losing the study for."""
    steps: dict[str, Callable[[Store, StudyRecord, Path], None]] = {
        "winner's experiment file": _experiment_file,
        "marks in MLflow": lambda store, study, _: mark_runs(store, study),
        "report": _report,
        "winner's MLflow model": _model,
    }
    for what, step in steps.items():
        try:
            with TemporaryDirectory() as folder:
                step(store, study, Path(folder))
        except Exception as error:
            log.warning(
                "The study is complete, but the %s could not be stored: %s",
                what,
                redact(str(error)),
            )


def _experiment_file(store: Store, study: StudyRecord, folder: Path) -> None:
    path = folder / "winner.yaml"
    path.write_text(winner_yaml(study), encoding="utf-8")
    for run in (*(part.winner for part in study.selections[-1].parts), study.run):
        store.attach(run.run_id, path)


def _report(store: Store, study: StudyRecord, folder: Path) -> None:
    from evosearch.reporting.report import write_report  # brings matplotlib

    write_report(study, folder / "report.html", run_own_code=True)
    store.attach(study.run.run_id, folder / "report.html")


def _model(store: Store, study: StudyRecord, folder: Path) -> None:
    for part in study.selections[-1].parts:
        policy = artifacts.read_result(part.winner.folder()).policy
        settings = policy.settings.with_secrets_of(study.settings.policy)
        store.log_model(part.winner.run_id, replace(policy, settings=settings))
