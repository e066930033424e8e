"""Talks to MLflow: all writing, and the reading of stores other than a SQLite file."""

import logging
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from evosearch.core.tags import Tag
from evosearch.tracking import artifacts, fields
from evosearch.tracking.database import Database
from evosearch.tracking.errors import RefusedError, StoreError
from evosearch.tracking.metrics import OBJECTIVE, SCORE
from evosearch.tracking.outbox import Change
from evosearch.tracking.switches import our_switches

with our_switches():  # MLflow sets up its telemetry while it is imported.
    from mlflow import MlflowClient, MlflowException
    from mlflow.entities import LoggedModelOutput, Metric, Param, Run, RunTag, ViewType
    from sqlalchemy.exc import SQLAlchemyError

log = logging.getLogger(__name__)

_STATUS = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "FINISHED",
    "failed": "FAILED",
    "killed": "KILLED",
}
_REFUSALS = {"INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST"}


class Client:
    def __init__(self, uri: str, database: Database | None) -> None:
        self._uri = uri
        self._database = database
        with self.errors():
            if database:
                database.prepare()
            self.mlflow = MlflowClient(uri)

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            with our_switches():
                yield
        except (MlflowException, SQLAlchemyError, OSError, ImportError) as error:
            cause = fields.as_text(str(error).strip().partition("\n")[0], 400)
            if isinstance(error, MlflowException) and error.error_code in _REFUSALS:
                raise RefusedError(f"The store at {self._uri} refused: {cause}") from None
            fix = "the disk has room" if self._database else "MLFLOW_TRACKING_URI can be reached"
            raise StoreError(
                f"Cannot use the store at {self._uri}: {cause}\n"
                f"Check that {fix}, then run the same command again."
            ) from None

    def create_run(self, tags: dict[str, str]) -> str:
        with self.errors():
            run = self.mlflow.create_run(self._experiment(tags[Tag.ENV]), tags=tags)
        return str(run.info.run_id)

    def tag_experiment(self, name: str, key: str, value: str) -> str:
        """Gives the experiment's id."""
        with self.errors():
            experiment_id = self._experiment(name)
            self.mlflow.set_experiment_tag(experiment_id, key, value)
        return experiment_id

    def _experiment(self, name: str) -> str:
        experiment = self.mlflow.get_experiment_by_name(name)
        if experiment is None:
            location = self._database.runs.as_uri() if self._database else None
            try:
                return self.mlflow.create_experiment(
                    name, location, {Tag.FORMAT: str(artifacts.FORMAT)}
                )
            except MlflowException:
                # Another process may have just made it.
                if (experiment := self.mlflow.get_experiment_by_name(name)) is None:
                    raise
        if self._database and Tag.FORMAT not in experiment.tags:
            # The user's own experiment keeps its artifacts elsewhere.
            return self._experiment(f"{name} (evosearch)")
        artifacts.check_format(int(experiment.tags.get(Tag.FORMAT, 0)), f"Experiment {name}")
        if experiment.lifecycle_stage == "deleted":
            log.warning("Restoring the deleted MLflow experiment %s, which is in use again.", name)
            with suppress(MlflowException):  # Another process may have just done so.
                self.mlflow.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def apply(self, change: Change, files: Path) -> None:
        """Safe to repeat. The state comes last: a run that says complete has everything."""
        run_id = change.run_id
        with self.errors():
            run = self.mlflow.get_run(run_id)
            if _comes_too_late(change, run):
                return
            if run.info.lifecycle_stage == "deleted":
                self.mlflow.restore_run(run_id)
            if any(files.iterdir()):
                (self._database or self).write_files(run_id, files)
            listed = run.outputs and run.outputs.model_outputs
            if (files / artifacts.MODEL).is_dir() and not listed:
                self._list_model(run, files / artifacts.MODEL)
            self.mlflow.log_batch(
                run_id,
                _metrics(change, run),
                # A param cannot change, and `workers` may have since the first attempt.
                [Param(*item) for item in change.params.items() if item[0] not in run.data.params],
                [RunTag(*item) for item in change.tags.items()],
            )
            if change.state is None:
                return
            if Tag.REASON in run.data.tags and Tag.REASON not in change.tags:
                self.mlflow.delete_tag(run_id, Tag.REASON)
            self.mlflow.set_terminated(run_id, _STATUS[change.state])
            self.mlflow.set_tag(run_id, Tag.STATE, change.state)

    def _list_model(self, run: Run, folder: Path) -> None:
        """A model among a run's artifacts loads, but the UI and the registry do not see it."""
        run_id = run.info.run_id
        model = self.mlflow.create_logged_model(run.info.experiment_id, "policy", run_id)
        self.mlflow.log_model_artifacts(model.model_id, str(folder))
        self.mlflow.finalize_logged_model(model.model_id, "READY")
        self.mlflow.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])

    def find(
        self, tags: Mapping[str, str], params: Mapping[str, str], prefix: str, deleted: bool
    ) -> list[fields.StoredRun]:
        clauses = [f"tags.`{Tag.ROLE}` != ''", *_clauses("tags", tags), *_clauses("params", params)]
        clauses += [f"attributes.run_id LIKE '{prefix}%'"] if prefix else []
        view = ViewType.ALL if deleted else ViewType.ACTIVE_ONLY
        with self.errors():
            experiments = _pages(partial(self.mlflow.search_experiments, view))
            ids = [experiment.experiment_id for experiment in experiments]
            search = partial(self.mlflow.search_runs, ids, " AND ".join(clauses), view)
            # Oldest first, so that runs which start meanwhile cannot shift the pages.
            runs = _pages(partial(search, order_by=["attributes.start_time ASC"]))
        return [
            _as_stored(run)
            for run in runs
            if tags.items() <= run.data.tags.items() and params.items() <= run.data.params.items()
        ]

    def write_files(self, run_id: str, folder: Path) -> None:
        with self.errors():
            self.mlflow.log_artifacts(run_id, str(folder))

    def read_file(self, run_id: str, name: str) -> bytes | None:
        with self.errors(), tempfile.TemporaryDirectory() as target:
            if all(file.path != name for file in self.mlflow.list_artifacts(run_id)):
                return None
            return Path(self.mlflow.download_artifacts(run_id, name, target)).read_bytes()

    def artifacts(self, run_id: str) -> Path:
        with self.errors():
            target = tempfile.mkdtemp(dir=_downloads().name)
            return Path(self.mlflow.download_artifacts(run_id, "", target))


def _as_stored(run: Run) -> fields.StoredRun:
    info, data = run.info, run.data
    return fields.StoredRun(
        info.run_id, info.start_time, info.lifecycle_stage, data.params, data.metrics, data.tags
    )


def _comes_too_late(change: Change, run: Run) -> bool:
    state = run.data.tags[Tag.STATE]
    if change.state == "killed":  # It only looked abandoned, while its end waited in an outbox.
        return state not in ("running", "killed")
    # Another process has taken the run over and finished it. Only a study can be extended.
    is_final = state in ("complete", "pruned") and run.data.tags[Tag.ROLE] != "study"
    weights = run.data.tags.get(Tag.WEIGHTS_SHA256)
    is_same = change.state == state and change.tags.get(Tag.WEIGHTS_SHA256, weights) == weights
    return is_final and change.state is not None and not is_same


def _clauses(kind: str, wanted: Mapping[str, str]) -> list[str]:
    """MLflow's filters cannot escape a quote, so only harmless text goes into one."""
    return [
        f"{kind}.`{key}` = '{value}'"
        for key, value in wanted.items()
        if re.fullmatch(r"[\w.\- :,=]+", key + value)
    ]


def _pages(search: Callable[..., Any]) -> list[Any]:
    page = search()
    items = list(page)
    while page.token:
        page = search(page_token=page.token)
        items += page
    return items


@cache
def _downloads() -> tempfile.TemporaryDirectory[str]:
    """Removed when the program ends."""
    return tempfile.TemporaryDirectory(prefix="evosearch-")


def _metrics(change: Change, run: Run) -> list[Metric]:
    finals = dict(change.metrics)
    if (run.data.tags[Tag.ROLE], change.state) == ("trial", "complete") and OBJECTIVE in finals:
        finals[SCORE] = finals[OBJECTIVE]
    # MLflow drops a row that it already has, timestamp included, so curves get a fixed one.
    points = [
        Metric(name, value, run.info.start_time, step)
        for name, curve in change.curves.items()
        for step, value in curve
    ]
    now = time.time_ns() // 1_000_000
    return points + [
        Metric(name, value, now, 0)
        for name, value in finals.items()
        if run.data.metrics.get(name) != value
    ]
