"""All that we use of MLflow beyond its public interface. test_internals.py guards each piece.

Reading its tables lets `list` do without an import that takes seconds. Its interface has no way
to move a store, or to tell whether a database needs an upgrade without starting one.
"""

import math
import os
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from sqlite3 import Connection
from typing import Any
from wsgiref.types import WSGIApplication

from evosearch.core.tags import Tag
from evosearch.tracking.fields import StoredRun

VIEW_TAG = "mlflow.sharedViewState.{name}"
"""The experiment tag in which the UI looks for a saved view."""

_LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def revision(connection: Connection) -> str | None:
    """The version of the database's schema, if it has one."""
    if "alembic_version" not in _tables(connection):
        return None
    row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    return row[0] if row else None


def known_revisions() -> list[str]:
    """The schemas that the installed MLflow knows, newest first."""
    from alembic.script import ScriptDirectory
    from mlflow.store import db_migrations

    return [step.revision for step in ScriptDirectory(db_migrations.__path__[0]).walk_revisions()]


def open_and_close(uri: str, artifact_root: str) -> None:
    """Adds what a new database lacks, and drops the connections that MLflow keeps to it."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(uri, artifact_root).engine.dispose()  # type: ignore[no-untyped-call]


def our_locations(connection: Connection) -> set[str]:
    """Where the experiments that we made keep their files."""
    query = (
        "SELECT artifact_location FROM experiments JOIN experiment_tags USING (experiment_id) "
        "WHERE key = ? AND artifact_location LIKE 'file:%/mlruns/runs'"
    )
    return {location for (location,) in connection.execute(query, [Tag.FORMAT])}


def replace_prefix(connection: Connection, old: str, new: str) -> None:
    """Changes every artifact location that starts with `old`."""
    for table in _LOCATIONS.keys() & _tables(connection):
        column = _LOCATIONS[table]
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE substr({column}, 1, length(:old)) = :old",
            {"old": old, "new": new},
        )


def read_runs(
    connection: Connection,
    tags: Mapping[str, str],
    params: Mapping[str, str],
    prefix: str,
    deleted: bool,
) -> list[StoredRun]:
    has = "EXISTS (SELECT 1 FROM {} WHERE run_uuid = runs.run_uuid AND key = ? {})"
    conditions = ["run_uuid >= ? AND run_uuid < ?", has.format("tags", "")]
    conditions += [has.format("tags", "AND value = ?")] * len(tags)
    conditions += [has.format("params", "AND value = ?")] * len(params)
    conditions += [] if deleted else ["lifecycle_stage = 'active'"]
    chosen = f"FROM runs WHERE {' AND '.join(conditions)}"
    # Ids are hexadecimal, so "g" sorts after every ending of the prefix.
    values = [prefix, f"{prefix}g", Tag.ROLE, *chain(*tags.items(), *params.items())]

    def by_run(table: str, value: str = "value") -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = defaultdict(dict)
        query = f"SELECT run_uuid, key, {value} FROM {table} WHERE run_uuid IN"
        for run_id, key, item in connection.execute(f"{query} (SELECT run_uuid {chosen})", values):
            found[run_id][key] = math.nan if item is None else item
        return found

    connection.execute("BEGIN")  # All four queries see the same data, while workers write.
    metrics = by_run("latest_metrics", "CASE WHEN is_nan THEN NULL ELSE value END")
    all_params, all_tags = by_run("params"), by_run("tags")
    query = f"SELECT run_uuid, start_time, lifecycle_stage {chosen} ORDER BY 2, 1"
    return [
        StoredRun(run, started, stage, all_params[run], metrics[run], all_tags[run])
        for run, started, stage in connection.execute(query, values)
    ]


def _tables(connection: Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}


def ui_app(uri: str, artifact_root: str) -> WSGIApplication:
    """What `mlflow server` gives to gunicorn. Unlike its default app, this one has no chat
    assistant, which would look for language models on this machine and can run commands."""
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = uri
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = artifact_root
    from mlflow.server import app

    return app
