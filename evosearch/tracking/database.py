"""A store's SQLite file: made, upgraded and moved safely, and read without importing MLflow."""

import logging
import math
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from filelock import FileLock

from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.results.records import RunRecord
from evosearch.tracking import fields
from evosearch.tracking.errors import disk_errors

log = logging.getLogger(__name__)

_LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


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
        return f"sqlite:///{quote(self.path.as_posix(), safe='/:')}"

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
        """Of MLflow's schema. None where there is no store yet."""
        if not self.path.exists():
            return None
        with self._open() as connection:
            if "alembic_version" not in _tables(connection):
                return None
            row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
        return row[0] if row else None

    def prepare(self) -> None:
        """Creates or upgrades the database on a copy: MLflow does both unsafely, in place."""
        import mlflow.store.db_migrations
        from alembic.script import ScriptDirectory

        migrations = ScriptDirectory(mlflow.store.db_migrations.__path__[0])
        known = [script.revision for script in migrations.walk_revisions()]
        if self.revision() == known[0]:
            return
        with disk_errors(self.path), FileLock(self.files / "database.lock"):
            revision = self.revision()
            if revision is not None and revision not in known:
                raise UserError(
                    f"{self.path} was written by a newer MLflow than {mlflow.__version__}. "
                    "Run `pip install --upgrade mlflow`."
                )
            if revision != known[0]:
                self._rebuild(revision)

    def _rebuild(self, revision: str | None) -> None:
        from mlflow.db import upgrade
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        def open_and_close(uri: str) -> None:
            SqlAlchemyStore(uri, self.files.as_uri()).engine.dispose()  # type: ignore[no-untyped-call]

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            draft = Database(Path(scratch, "mlflow.db"))
            if self.path.exists() and self.path.stat().st_size:
                backup = self.path.with_name(f"{self.path.name}.{revision or 'unversioned'}.backup")
                _copy(self.path, backup)
                log.warning("Upgrading %s for this MLflow. Its backup is %s.", self.path, backup)
                if revision is not None:
                    _copy(backup, draft.path)
            upgrade([draft.uri], standalone_mode=False)
            open_and_close(draft.uri)  # Adds the default experiment.
            _copy(draft.path, self.path)
        if any(self.files.glob("[0-9]*/meta.yaml")):
            log.warning(
                "%s holds an old MLflow file store, which stops a bare `mlflow ui` from starting. "
                "Use `evosearch ui`.",
                self.files,
            )
        # A notebook may still hold connections to a deleted file of the same name.
        open_and_close(self.uri)

    def relocate(self) -> None:
        """MLflow's artifact locations are absolute. After a move or a copy, point them here."""
        if self.revision() is None:
            return
        with self._open() as connection:
            stale = connection.execute(
                "SELECT DISTINCT artifact_location FROM experiments JOIN experiment_tags "
                "USING (experiment_id) WHERE key = ? AND artifact_location != ? "
                "AND artifact_location LIKE 'file:%/mlruns/runs'",
                (Tag.FORMAT, self.runs.as_uri()),
            ).fetchall()
            for (location,) in stale:
                old = location.removesuffix("runs")
                # Experiments that other programs made in the same store hold plain paths.
                for prefix in (old, url2pathname(urlsplit(old).path)):
                    replace_prefix(connection, prefix, f"{self.files.as_uri()}/")

    def read_file(self, run_id: str, name: str) -> bytes | None:
        path = self.artifacts(run_id) / name
        return path.read_bytes() if path.is_file() else None

    def find(
        self, tags: Mapping[str, str], params: Mapping[str, str], prefix: str, deleted: bool
    ) -> list[RunRecord]:
        if self.revision() is None:
            return []
        has = "EXISTS (SELECT 1 FROM {} WHERE run_uuid = runs.run_uuid AND key = ? {})"
        conditions = ["run_uuid >= ? AND run_uuid < ?", has.format("tags", "")]
        conditions += [has.format("tags", "AND value = ?")] * len(tags)
        conditions += [has.format("params", "AND value = ?")] * len(params)
        conditions += [] if deleted else ["lifecycle_stage = 'active'"]
        chosen = f"FROM runs WHERE {' AND '.join(conditions)}"
        # Ids are hexadecimal, so "g" sorts after every ending of the prefix.
        values = [prefix, f"{prefix}g", Tag.ROLE, *chain(*tags.items(), *params.items())]

        def by_run(table: str, value: str) -> dict[str, dict[str, Any]]:
            found: dict[str, dict[str, Any]] = defaultdict(dict)
            query = f"SELECT run_uuid, key, {value} FROM {table} WHERE run_uuid IN"
            for run_id, key, item in connection.execute(
                f"{query} (SELECT run_uuid {chosen})", values
            ):
                found[run_id][key] = math.nan if item is None else item
            return found

        with self._open() as connection:
            connection.execute("BEGIN")  # One view of the data, while workers write.
            runs = connection.execute(
                f"SELECT run_uuid, start_time, lifecycle_stage {chosen} ORDER BY 2, 1", values
            ).fetchall()
            all_params, all_tags = by_run("params", "value"), by_run("tags", "value")
            metrics = by_run("latest_metrics", "CASE WHEN is_nan THEN NULL ELSE value END")
        return [
            fields.make_record(
                run,
                started,
                all_params[run],
                metrics[run],
                all_tags[run],
                partial(self.artifacts, run),
                stage == "deleted",
            )
            for run, started, stage in runs
        ]


def _tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}


def replace_prefix(connection: sqlite3.Connection, old: str, new: str) -> None:
    for table in _LOCATIONS.keys() & _tables(connection):
        column = _LOCATIONS[table]
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE substr({column}, 1, length(:old)) = :old",
            {"old": old, "new": new},
        )
