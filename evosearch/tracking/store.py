"""The store of runs: `mlflow.db` and `mlruns/` in a folder, or MLFLOW_TRACKING_URI."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evosearch.core.secrets import mask_urls, redact, redact_files
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.policies.saved import SavedPolicy
from evosearch.provenance import snapshot
from evosearch.provenance.identity import digest
from evosearch.results.records import Role, RunRecord, State
from evosearch.results.training import Result
from evosearch.settings.run import Settings
from evosearch.tracking import artifacts, fields, swept
from evosearch.tracking.database import Database, database_at
from evosearch.tracking.errors import MissingRunError, StoreError, disk_errors
from evosearch.tracking.metrics import curves, finals
from evosearch.tracking.outbox import Change, Outbox
from evosearch.tracking.records import make_record

if TYPE_CHECKING:
    from evosearch.tracking.client import Client

__all__ = ["Store", "StoreError"]


class Store:
    """Picklable. Several processes may use one store at a time."""

    def __init__(self, folder: Path | None = None, create: bool = True) -> None:
        """Opens the store in `folder`. Without one, it opens the store that MLFLOW_TRACKING_URI
        names, or else the working directory's. Readers pass `create=False`."""
        self.folder = Path(folder or ".").resolve()
        self.files = self.folder / "mlruns"
        """For study files and checkpoints."""
        # An experiment's id means nothing in another store.
        environment = os.environ if folder is None else {}
        self._uri = environment.get("MLFLOW_TRACKING_URI", "")
        self._experiment = {
            "id": environment.get("MLFLOW_EXPERIMENT_ID", ""),
            "name": os.environ.get("MLFLOW_EXPERIMENT_NAME", ""),
        }
        self._archives: set[tuple[str, str]] = set()
        if create:
            self.create()

    def create(self) -> Self:
        """Makes the store ready for writing, and makes it first if there is none."""
        with disk_errors(self.files):
            self.files.mkdir(parents=True, exist_ok=True)
        if self.database:
            self.database.relocate()
            if self.database.revision() is None:
                _ = self.client
        self._flush()
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {key: item for key, item in vars(self).items() if key not in ("client", "_outbox")}

    def __str__(self) -> str:
        return str(self.database.path) if self.database else redact(self.uri)

    @cached_property
    def database(self) -> Database | None:
        """The SQLite file, if the store is one. Nothing is opened or checked before it is used."""
        database = database_at(self._uri, self.folder)
        if database:
            with suppress(StoreError):  # A reader finds the files anyway, on a read-only disk too.
                database.relocate()
        return database

    @property
    def uri(self) -> str:
        return self.database.uri if self.database else self._uri

    @cached_property
    def client(self) -> "Client":
        from evosearch.tracking.client import Client  # Takes seconds; most readers do without.

        return Client(self.uri, self.database)

    @cached_property
    def _outbox(self) -> Outbox:
        if self.database:
            folder = self.database.files / "pending" / self.database.path.name
        else:
            server = hashlib.sha256(mask_urls(self.uri).encode()).hexdigest()
            folder = self.files / "pending" / server[:12]
        return Outbox(folder, lambda change, files: self.client.apply(change, files))

    def sweep_folder(self, name: str) -> Path:
        """For the journal and the locks of every study or grid that has had this name."""
        plain_name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:60]
        return self.files / "studies" / f"{plain_name}.{digest(name)}"

    def sweep_checkpoints(self, parent_id: str) -> Path:
        return self.files / "studies" / "checkpoints" / _checked(parent_id)

    def _flush(self) -> None:
        if self.database is None or self.database.path.exists():
            self._outbox.flush()

    def start(
        self,
        settings: Settings,
        role: Role,
        name: str,
        *,
        parent: str | None = None,
        study: str | None = None,
        tags: Mapping[str, Any] = {},
        params: Mapping[str, Any] = {},
        start: SavedPolicy | None = None,
    ) -> str:
        """Gives the new run's id. `start` is the policy of a warm start."""
        if reference := tags.get(Tag.REFERENCE):
            name = f"{name} ({reference})"
        known = {
            Tag.NAME: fields.as_text(name, fields.NAME_LIMIT),
            Tag.ENV: fields.as_text(settings.env.name, fields.NAME_LIMIT),
            Tag.FORMAT: artifacts.FORMAT,
            Tag.ROLE: role,
            Tag.STATE: "running",
            Tag.PARENT: parent,
            Tag.STUDY: study,
            Tag.INIT_SHA256: start.sha256 if start else None,
        }
        all_tags = fields.as_fields({**tags, **_given(known)})
        values, idle = swept.trial_values(tags), {}
        if values:
            idle = swept.idle_params(settings)
        elif role == "run" and parent and (grids := self.with_prefix(parent, deleted=True)):
            values = swept.grid_values(settings, grids[0].params)
        all_params = fields.as_fields({**settings.flat(), **idle, **params})
        run_id = self.client.create_run(all_tags, self._experiment)
        self._outbox.post(
            Change(run_id, params=all_params, metrics=swept.as_metrics(values)),
            partial(artifacts.write_inputs, settings, start),
        )
        self._keep_data(settings, parent or run_id)
        return run_id

    def _keep_data(self, settings: Settings, run_id: str) -> None:
        """The runs of a study or a grid share their parent's copy of the env's data."""
        if (name := snapshot.archive_name(settings)) and (run_id, name) not in self._archives:
            self._outbox.post(Change(run_id), partial(snapshot.write_archive, settings))
            self._archives.add((run_id, name))

    def reopen(self, run_id: str, start: SavedPolicy | None = None) -> None:
        """Marks an interrupted run as running again. A warm start gives its policy once more, in
        case a kill came right after the run was created."""
        self._outbox.post(
            Change(_checked(run_id), "running"), partial(artifacts.write_start, start)
        )

    def finish(
        self,
        run_id: str,
        state: State,
        result: Result | None = None,
        *,
        reason: str | None = None,
        metrics: Mapping[str, float] = {},
        tags: Mapping[str, Any] = {},
    ) -> None:
        """Safe to repeat. Once it returns, the result cannot be lost."""
        change = Change(
            _checked(run_id),
            state,
            # The params are sent again, in case a kill came right after the run was created.
            params=fields.as_fields(result.settings.flat() if result else {}),
            tags=fields.as_fields(
                {**_about(result), **tags, **_given({Tag.REASON: reason and redact(reason)})}
            ),
            metrics=(finals(result) if result else {})
            | {fields.as_key(name): float(value) for name, value in metrics.items()},
            curves=curves(result) if result else {},
        )
        self._outbox.post(change, partial(artifacts.write_result, result) if result else None)

    def annotate(
        self, run_id: str, *, tags: Mapping[str, Any] = {}, metrics: Mapping[str, float] = {}
    ) -> None:
        """Adds to a run, and leaves its state as it is."""
        change = Change(_checked(run_id), tags=fields.as_fields(tags), metrics=dict(metrics))
        self._outbox.post(change)

    def require_delivered(self, run_id: str) -> None:
        """Raises the reason if the store still lacks any change to this run."""
        self._outbox.deliver(run_id)

    def tag(self, run_id: str, key: str, value: str) -> None:
        """For what matters only now: it is not kept for later, nor set on a deleted run."""
        self.client.tag(_checked(run_id), key, value)

    def discard(self, run_id: str) -> None:
        """Does what deleting the run in the UI does."""
        self.client.call(partial(self.client.mlflow.delete_run, _checked(run_id)))

    def purge(self, run_ids: Sequence[str]) -> None:
        """Removes the runs with their files and models, which cannot be undone. A server only
        marks a run as deleted, but its files go."""
        for run_id in map(_checked, run_ids):
            self._outbox.drop(run_id)
        (self.database or self.client).purge(run_ids)

    def registered_models(self, run_ids: Sequence[str]) -> list[str]:
        """The versions in MLflow's model registry that come from any of these runs."""
        ours = set(run_ids)
        return [
            f"{name} version {version}"
            for name, version, *origins in (self.database or self.client).model_versions()
            if ours.intersection(re.findall("[0-9a-f]{32}", str(origins)))
        ]

    def owns(self, record: RunRecord) -> bool:
        """Whether the run is this user's. In a SQLite file every run is."""
        signatures = (record.tags.get(key) for key in (Tag.MLFLOW_USER, Tag.USER))
        return self.database is not None or any(map(self.client.experiments.is_own, signatures))

    def attach(self, run_id: str, path: Path) -> None:
        """Adds a file or a folder to the run's artifacts. Files of the same name are replaced."""
        copy = shutil.copytree if path.is_dir() else shutil.copyfile
        self._outbox.post(Change(_checked(run_id)), lambda files: copy(path, files / path.name))

    def log_model(self, run_id: str, policy: SavedPolicy) -> None:
        """Stores the policy as an MLflow model, or says why it cannot be one."""
        from evosearch.tracking.model.writing import write_model

        with disk_errors("the temporary folder"), tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch, artifacts.MODEL)
            write_model(policy, model)
            if model.exists():
                self.attach(run_id, model)

    def write_file(self, run_id: str, name: str, content: bytes) -> None:
        """Replaces one of a run's artifacts now or never, so an old version cannot arrive late."""
        with disk_errors("the temporary folder"), tempfile.TemporaryDirectory() as scratch:
            Path(scratch, name).write_bytes(content)
            redact_files(Path(scratch))
            (self.database or self.client).write_files(_checked(run_id), Path(scratch))

    def read_file(self, run_id: str, name: str) -> bytes | None:
        """One of a run's artifacts. None if it has no such file."""
        self._flush()
        return (self.database or self.client).read_file(_checked(run_id), name)

    def get(self, run_id: str) -> RunRecord:
        """Also gives a run that was deleted in the UI."""
        for record in self.with_prefix(_checked(run_id), deleted=True):
            return record
        raise MissingRunError(f"There is no run {run_id} in {self}.")

    def with_prefix(self, prefix: str, *, deleted: bool = False) -> list[RunRecord]:
        """The runs whose ids start with these hexadecimal digits."""
        return self._find({}, {}, prefix, deleted)

    def find(
        self,
        *,
        role: Role | None = None,
        study: str | None = None,
        parent: str | None = None,
        state: State | None = None,
        tags: Mapping[str, Any] = {},
        params: Mapping[str, Any] = {},
        deleted: bool = False,
        mine: bool = False,
    ) -> list[RunRecord]:
        """Oldest first. `deleted` adds the runs that were deleted in the UI, and `mine` leaves
        out those of other users."""
        known = {Tag.ROLE: role, Tag.STUDY: study, Tag.PARENT: parent, Tag.STATE: state}
        wanted = fields.as_fields({**tags, **_given(known)})
        found = self._find(wanted, fields.as_fields(params), "", deleted)
        return [record for record in found if not mine or self.owns(record)]

    def _find(
        self, tags: Mapping[str, str], params: Mapping[str, str], prefix: str, deleted: bool
    ) -> list[RunRecord]:
        self._flush()
        source = self.database or self.client
        records = (
            make_record(run, cache(partial(source.artifacts, run.run_id)))
            for run in source.find(tags, params, prefix, deleted)
        )
        return [
            record
            for record in records
            if tags.items() <= record.tags.items() and params.items() <= record.params.items()
        ]


def _about(result: Result | None) -> dict[str, Any]:
    if result is None:
        return {}
    return {
        Tag.BACKEND: result.backend,
        Tag.WEIGHTS_SHA256: result.policy.sha256,
        Tag.REPRODUCIBLE: result.reproducible,
    }


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _checked(run_id: str) -> str:
    """An id becomes part of paths and filters."""
    if not re.fullmatch("[0-9a-f]{32}", run_id):
        raise UserError(f"{redact(run_id)!r} is not a run id.")
    return run_id
