"""What a finished study leaves with its runs. None of it is worth losing the study for."""

import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from evosearch.config.files import experiment_yaml
from evosearch.results.records import StudyRecord
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store

log = logging.getLogger(__name__)


def publish(store: Store, study: StudyRecord) -> None:
    steps: dict[str, Callable[[Store, StudyRecord, Path], None]] = {
        "winner's experiment file": _experiment_file,
        "report": _report,
        "winner's MLflow model": _model,
    }
    for what, step in steps.items():
        try:
            with TemporaryDirectory() as folder:
                step(store, study, Path(folder))
        except Exception as error:
            log.warning("The study is complete, but the %s could not be stored: %s", what, error)


def _experiment_file(store: Store, study: StudyRecord, folder: Path) -> None:
    winner, path = study.selections[-1].winner, folder / "winner.yaml"
    path.write_text(experiment_yaml(artifacts.read_settings(winner.folder())), encoding="utf-8")
    for run in (winner, study.run):
        store.attach(run.run_id, path)


def _report(store: Store, study: StudyRecord, folder: Path) -> None:
    from evosearch.reporting.report import write_report  # brings matplotlib

    write_report(study, folder / "report.html", run_own_code=True)
    store.attach(study.run.run_id, folder / "report.html")


def _model(store: Store, study: StudyRecord, folder: Path) -> None:
    winner = study.selections[-1].winner
    store.log_model(winner.run_id, artifacts.read_result(winner.folder()).policy)
