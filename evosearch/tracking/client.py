"""Talks to MLflow: all writing, and the reading of stores other than a SQLite file."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from evosearch.core.tags import Tag
from evosearch.tracking import artifacts, internals
from evosearch.tracking.connection import (
    Connection,
    all_pages,
    our_switches,
    suppress_codes,
    without_active_model,
)
from evosearch.tracking.database import Database
from evosearch.tracking.errors import RefusedError
from evosearch.tracking.experiments import Experiments, user_names
from evosearch.tracking.metrics import OBJECTIVE, SCORE
from evosearch.tracking.outbox import Change
from evosearch.tracking.records import StoredRun, filters, repaired_tags

with our_switches():
    from mlflow.entities import LoggedModelOutput, Metric, Param, Run, RunTag, ViewType

_PAGE_SIZE = 250
"""Few enough runs for a busy server to answer within our timeout."""
_STATUS = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "FINISHED",
    "failed": "FAILED",
    "killed": "KILLED",
}


class Client:
    def __init__(self, uri: str, database: Database | None) -> None:
        connection = Connection(uri, database.prepare if database else None)
        self._database, self.mlflow, self.call = database, connection.mlflow, connection.call
        location = database.runs.as_uri() if database else None
        self.experiments = Experiments(self.mlflow, user_names(uri), location)

    def create_run(self, tags: dict[str, str], chosen: Mapping[str, str]) -> str:
        user = self.experiments.users[0]
        signed = tags | {Tag.USER: user, Tag.MLFLOW_USER: user}
        experiment_id = self.call(
            lambda: self._parents_experiment(tags) or self.experiments.choose(chosen, tags[Tag.ENV])
        )
        return str(
            self.call(lambda: self.mlflow.create_run(experiment_id, tags=signed)).info.run_id
        )

    def _parents_experiment(self, tags: dict[str, str]) -> str | None:
        """Gives None if it was deleted, or if the parent is a grid that began with another env."""
        if Tag.PARENT not in tags:
            return None
        with suppress_codes("RESOURCE_DOES_NOT_EXIST"):
            parent = self.mlflow.get_run(tags[Tag.PARENT])
            its_tags, experiment_id = repaired_tags(_as_stored(parent)), parent.info.experiment_id
            belongs = its_tags[Tag.ROLE] != "grid" or its_tags[Tag.ENV] == tags[Tag.ENV]
            if belongs and (not _is_deleted(parent) or self.experiments.is_active(experiment_id)):
                return str(experiment_id)
        return None

    def get_run(self, run_id: str) -> Run:
        return self.call(lambda: self.mlflow.get_run(run_id))

    def tag(self, run_id: str, key: str, value: str) -> None:
        try:
            self.call(lambda: self.mlflow.set_tag(run_id, key, value))
        except RefusedError:
            if not _is_deleted(self.get_run(run_id)):
                raise

    def apply(self, change: Change, files: Path) -> None:
        """Safe to repeat."""
        with suppress(RefusedError):  # The user may be deleting the run at this very moment.
            return self._apply(change, files)
        return self._apply(change, files)

    def _apply(self, change: Change, files: Path) -> None:
        """The state comes last, so that a run which says complete has everything."""
        run = self.get_run(change.run_id)
        stored = _as_stored(run)
        with self._writable(run, change, files.with_name("deleted")) as is_deleted:
            if _comes_too_late(change, stored):
                return
            self.call(partial(self._log_values, change, stored))
            if self._database:
                self._database.point_at_files(change.run_id, run.info.artifact_uri)
            if any(files.iterdir()):
                (self._database or self).write_files(change.run_id, files)
            is_listed = run.outputs and run.outputs.model_outputs
            if (files / artifacts.MODEL).is_dir() and not is_listed and not is_deleted:
                self.call(partial(self._list_model, run, files / artifacts.MODEL), on_files=True)
            if change.state:
                self.call(partial(self._set_state, change, change.state, stored))

    @contextmanager
    def _writable(self, run: Run, change: Change, note: Path) -> Iterator[bool]:
        """Gives whether the run is deleted. Such a run takes files but nothing else, so it is
        restored for a moment. The note has it deleted again even if we are killed meanwhile."""
        if _is_deleted(run) and change != Change(change.run_id):
            note.touch()
            self.call(lambda: self.mlflow.restore_run(change.run_id))
        try:
            yield _is_deleted(run) or note.exists()
        finally:
            if note.exists():
                self.call(lambda: self.mlflow.delete_run(change.run_id))
                note.unlink()

    def _log_values(self, change: Change, run: StoredRun) -> None:
        # A param cannot change, and `workers` may have since the first attempt.
        params = [Param(*item) for item in change.params.items() if item[0] not in run.params]
        tags = [RunTag(*item) for item in change.tags.items()]
        without_active_model(
            partial(self.mlflow.log_batch, run.run_id, _metrics(change, run), params, tags)
        )

    def _set_state(self, change: Change, state: str, run: StoredRun) -> None:
        if Tag.REASON in run.tags and Tag.REASON not in change.tags:
            with suppress_codes("RESOURCE_DOES_NOT_EXIST"):
                self.mlflow.delete_tag(run.run_id, Tag.REASON)
        self.mlflow.set_terminated(run.run_id, _STATUS[state])
        self.mlflow.set_tag(run.run_id, Tag.STATE, state)

    def _list_model(self, run: Run, folder: Path) -> None:
        """A model among a run's artifacts loads, but the UI and the registry do not see it."""
        run_id = run.info.run_id
        model = self.mlflow.create_logged_model(run.info.experiment_id, "policy", run_id)
        self.mlflow.log_model_artifacts(model.model_id, str(folder))
        self.mlflow.finalize_logged_model(model.model_id, "READY")
        self.mlflow.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])

    def find(
        self, tags: Mapping[str, str], params: Mapping[str, str], prefix: str, deleted: bool
    ) -> list[StoredRun]:
        """Gives the runs that may match once their tags are repaired, oldest first."""
        view = ViewType.ALL if deleted else ViewType.ACTIVE_ONLY
        experiments = self.call(lambda: all_pages(partial(self.mlflow.search_experiments, view)))
        ids = [experiment.experiment_id for experiment in experiments]
        found: dict[str, StoredRun] = {}
        for text in filters(tags, params, prefix):
            # Oldest first, so that runs which start meanwhile cannot shift the pages.
            order = ["attributes.start_time ASC"]
            search = partial(self.mlflow.search_runs, ids, text, view, _PAGE_SIZE, order)
            try:
                runs = self.call(partial(all_pages, search))
            except RefusedError:
                if "IS NULL" not in text:  # Older servers cannot search for a missing tag.
                    raise
            else:
                found |= {run.info.run_id: _as_stored(run) for run in runs}
        ours = (run for run in found.values() if run.is_ours)
        return sorted(ours, key=lambda run: (run.start_time, run.run_id))

    def model_versions(self) -> list[tuple[str, ...]]:
        versions = self.call(lambda: all_pages(self.mlflow.search_model_versions))
        return [(v.name, v.version, v.run_id, v.source) for v in versions]

    def purge(self, run_ids: Sequence[str]) -> None:
        def delete_files(location: str) -> None:
            uri = self.mlflow.tracking_uri
            self.call(partial(internals.delete_files, location, uri), on_files=True)

        for run in map(self.get_run, run_ids):
            for output in run.outputs.model_outputs if run.outputs else ():
                with suppress(RefusedError):  # It was deleted before.
                    model = self.call(partial(self.mlflow.get_logged_model, output.model_id))
                    delete_files(model.artifact_location)
                    self.call(partial(self.mlflow.delete_logged_model, output.model_id))
            delete_files(run.info.artifact_uri)
            if not _is_deleted(run):
                self.call(partial(self.mlflow.delete_run, run.info.run_id))

    def write_files(self, run_id: str, folder: Path) -> None:
        self.call(lambda: self.mlflow.log_artifacts(run_id, str(folder)), on_files=True)

    def read_file(self, run_id: str, name: str) -> bytes | None:
        listed = self.call(lambda: self.mlflow.list_artifacts(run_id), on_files=True)
        if all(file.path != name for file in listed):
            return None
        with tempfile.TemporaryDirectory() as target:
            return self._download(run_id, name, target).read_bytes()

    def artifacts(self, run_id: str) -> Path:
        return self._download(run_id, "", tempfile.mkdtemp(dir=_downloads().name))

    def _download(self, run_id: str, name: str, target: str) -> Path:
        download = partial(self.mlflow.download_artifacts, run_id, name, target)
        return Path(self.call(download, on_files=True))


def _as_stored(run: Run) -> StoredRun:
    info, data = run.info, run.data
    about = info.run_id, info.start_time, info.lifecycle_stage, info.status, info.user_id
    return StoredRun(*about, data.params, data.metrics, data.tags)


def _is_deleted(run: Run) -> bool:
    return bool(run.info.lifecycle_stage == "deleted")


def _comes_too_late(change: Change, run: StoredRun) -> bool:
    tags = repaired_tags(run)
    state = tags[Tag.STATE]
    if change.state is None or run.status != _STATUS[state]:
        return False
    if change.state == "killed":  # It only looked abandoned, while its end waited in an outbox.
        return state not in ("running", "killed")
    # Another process has taken the run over and finished it. Only a study can be extended.
    is_final = state in ("complete", "pruned") and tags[Tag.ROLE] != "study"
    weights = tags.get(Tag.WEIGHTS_SHA256)
    is_same = change.state == state and change.tags.get(Tag.WEIGHTS_SHA256, weights) == weights
    return is_final and not is_same


@cache
def _downloads() -> tempfile.TemporaryDirectory[str]:
    """Removed when the program ends."""
    return tempfile.TemporaryDirectory(prefix="evosearch-")


def _metrics(change: Change, run: StoredRun) -> list[Metric]:
    finals, role = dict(change.metrics), repaired_tags(run)[Tag.ROLE]
    if (role, change.state) == ("trial", "complete") and OBJECTIVE in finals:
        finals[SCORE] = finals[OBJECTIVE]
    # MLflow drops a row that it already has, timestamp included, so curves get a fixed one.
    points = [
        Metric(name, value, run.start_time, step)
        for name, curve in change.curves.items()
        for step, value in curve
    ]
    now = time.time_ns() // 1_000_000
    return points + [
        Metric(name, value, now, 0)
        for name, value in finals.items()
        if run.metrics.get(name) != value
    ]
