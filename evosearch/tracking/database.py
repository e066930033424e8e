"""A store's SQLite file: made, upgraded and moved safely, and read without importing MLflow."""

import logging
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname
from uuid import uuid4

from filelock import FileLock

from evosearch.core.cache import kept
from evosearch.core.secrets import redact
from evosearch.errors import UserError
from evosearch.tracking import internals
from evosearch.tracking.errors import DAMAGED, StoreError, disk_errors
from evosearch.tracking.records import StoredRun

log = logging.getLogger(__name__)

_NOWHERE = "unplaced://mlruns"


def _connect(path: Path, mode: str = "rw") -> closing[sqlite3.Connection]:
    # Even a reader needs "rw", to roll back what a killed writer left. It creates no file.
    return closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=60))


def _copy(source: Path, target: Path) -> None:
    """In one transaction, under SQLite's own locks, so others may have either file open."""
    with _connect(source) as origin, _connect(target, "rwc") as destination:
        origin.backup(destination)


@dataclass(frozen=True)
class Database:
    path: Path

    @property
    def uri(self) -> str:
        """SQLAlchemy decodes the path from version 2.1 on, and takes it as it is before that."""
        from sqlalchemy import make_url

        path = self.path.as_posix()
        for uri in (f"sqlite:///{quote(path, safe='/:')}", f"sqlite:///{path}"):
            if make_url(uri).database == path:
                return uri
        raise UserError(
            f"This SQLAlchemy cannot open a path with a '?' in it, as {path} has. "
            "Rename the folder, or run `pip install --upgrade sqlalchemy`."
        )

    @property
    def files(self) -> Path:
        return self.path.parent / "mlruns"

    @property
    def runs(self) -> Path:
        """The artifact location of every experiment."""
        return self.files / "runs"

    def artifacts(self, run_id: str) -> Path:
        return self.runs / run_id / "artifacts"

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with disk_errors(self.path), _connect(self.path) as connection, connection:
            yield connection

    def revision(self) -> str | None:
        """The version of MLflow's schema, or None where there is no store yet."""
        if not self.path.exists():
            return None
        with self._open() as connection:
            revision = internals.revision(connection)
        # SQLite takes a file that was cut down to nothing for a new one.
        if revision is None and self.path.stat().st_size <= 1 and self.runs.exists():
            raise StoreError(f"Cannot use {self.path}: it is empty. {DAMAGED}")
        return revision

    def prepare(self) -> None:
        """Creates or upgrades the database on a copy: MLflow does both unsafely, in place."""
        known = internals.known_revisions()
        if self.revision() == known[0]:
            return
        with disk_errors(self.path), FileLock(self.files / "database.lock"):
            revision = self.revision()
            if revision is not None and revision not in known:
                raise UserError(
                    f"{self.path} was written by a newer MLflow than the installed one. "
                    "Run `pip install --upgrade mlflow`."
                )
            if revision != known[0]:
                self._rebuild(revision)

    def _rebuild(self, revision: str | None) -> None:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            draft = Database(Path(scratch, "mlflow.db"))
            if self.path.exists() and self.path.stat().st_size:
                backup = self.path.with_name(f"{self.path.name}.{revision or 'unversioned'}.backup")
                _copy(self.path, backup)
                log.warning("Upgrading %s for this MLflow. Its backup is %s.", self.path, backup)
            if revision is None:
                draft.path.write_bytes(_empty_database())
                with draft._open() as connection:
                    internals.replace_prefix(connection, _NOWHERE, self.files.as_uri())
            else:
                from mlflow.db import upgrade

                _copy(self.path, draft.path)
                upgrade([draft.uri], standalone_mode=False)
                internals.open_and_close(draft.uri, self.files.as_uri())
            _copy(draft.path, self.path)
        if any(self.files.glob("[0-9]*/meta.yaml")):
            log.warning(
                "%s holds an old MLflow file store, which stops a bare `mlflow ui` from starting. "
                "Use `evosearch ui`.",
                self.files,
            )
        # A notebook may still hold connections to a deleted file of the same name.
        internals.open_and_close(self.uri, self.files.as_uri())

    def relocate(self) -> None:
        """MLflow's artifact locations are absolute. After a move or a copy, point them here."""
        if self.revision() is None:
            return
        with self._open() as connection:
            for location in internals.our_locations(connection) - {self.runs.as_uri()}:
                old = location.removesuffix("runs")
                # Experiments that other programs made in the same store hold plain paths.
                for prefix in (old, url2pathname(urlsplit(old).path)):
                    internals.replace_prefix(connection, prefix, f"{self.files.as_uri()}/")

    def point_at_files(self, run_id: str, current_uri: str) -> None:
        """A run keeps its files in `runs`, even if the user's own experiment would not."""
        if current_uri != (uri := self.artifacts(run_id).as_uri()):
            with self._open() as connection:
                internals.set_artifact_uri(connection, run_id, uri)

    def write_files(self, run_id: str, folder: Path) -> None:
        """Each file appears whole. MLflow's client would remember a run's folder after a move."""

        def copy(source: str, target: str) -> None:
            shutil.copyfile(source, draft).replace(target)

        draft = self.runs / run_id / f"{uuid4().hex}.part"
        with disk_errors(self.runs):
            shutil.copytree(folder, self.artifacts(run_id), copy_function=copy, dirs_exist_ok=True)

    def read_file(self, run_id: str, name: str) -> bytes | None:
        path = self.artifacts(run_id) / name
        return path.read_bytes() if path.is_file() else None

    def model_versions(self) -> list[tuple[str, ...]]:
        with self._open() as connection:
            return internals.model_versions(connection)

    def purge(self, run_ids: Sequence[str]) -> None:
        """The files go first: a run that is still listed can be deleted again."""
        with self._open() as connection:
            models = internals.models_of(connection, run_ids)
            for name in (*(f"models/{model}" for model in models), *run_ids):
                if (self.runs / name).exists():
                    shutil.rmtree(self.runs / name)
            internals.delete_runs(connection, run_ids)

    def find(
        self, tags: Mapping[str, str], params: Mapping[str, str], prefix: str, deleted: bool
    ) -> list[StoredRun]:
        if self.revision() is None:
            return []
        with self._open() as connection:
            return internals.read_runs(connection, tags, params, prefix, deleted)


def _empty_database() -> bytes:
    """Kept, since MLflow takes seconds to make one by running all its migrations."""

    def make() -> bytes:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            empty = Database(Path(scratch, "mlflow.db"))
            internals.open_and_close(empty.uri, _NOWHERE)
            return empty.path.read_bytes()

    return kept(f"store-{metadata.version('mlflow')}-{sqlite3.sqlite_version}", make)


def database_at(uri: str, folder: Path) -> Database | None:
    """None if the URI names a server, or another kind of database."""
    if not uri:
        return Database(folder / "mlflow.db")
    if uri.startswith("sqlite:///"):
        path = uri.removeprefix("sqlite:///").partition("?")[0]
        if "%" in path:  # What that means depends on SQLAlchemy's version.
            from sqlalchemy import make_url

            path = make_url(uri).database or path
        return Database((folder / path).resolve())
    if uri != "databricks" and urlsplit(uri).scheme in ("", "file"):
        raise UserError(
            f"MLFLOW_TRACKING_URI={redact(uri)} names a file store, which MLflow has retired. "
            "Unset it, or give a server's URL or sqlite:///path/to/mlflow.db."
        )
    return None
