"""All that we use of MLflow beyond its public interface. test_internals.py guards each piece.

Reading its tables lets `list` do without an import that takes seconds. Its interface has no way
to move a store, to delete a run for good, or to tell whether a database needs an upgrade without
starting one.
"""

import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import starmap
from pathlib import Path
from sqlite3 import Connection
from typing import Any
from wsgiref.types import WSGIApplication

from evosearch.core.tags import Tag
from evosearch.tracking.records import CHOICES, OUR_PARAMS, PARENT_PARAMS, StoredRun

VIEW_TAG = "mlflow.sharedViewState.{name}"
"""The experiment tag in which the UI looks for a saved view."""

_KEEP_VIEW = b"""<script>
function keepView() {
  const [path, text] = location.hash.split("?"), query = new URLSearchParams(text);
  if (!query.has("viewStateShareKey")) return;
  const kept = ["viewStateShareKey", "workflowType", "compareRunsMode"];
  const rest = new URLSearchParams([...query].filter(([key]) => kept.includes(key)));
  history.replaceState(history.state, "", `${path}?${rest}`);
}
keepView();
addEventListener("popstate", keepView);
</script>"""
"""The UI adds a view's filter to the address, and then ignores the view of an address that has a
filter. So Back or a reload would lose the columns and the charts."""

_GIVEN = "(SELECT value FROM json_each(:ids))"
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
    """The `mlruns/runs` folders that the database refers to."""
    query = (
        "SELECT artifact_location FROM experiments UNION "
        "SELECT replace(artifact_uri, '/' || run_uuid || '/artifacts', '') FROM runs"
    )
    found = connection.execute(f"SELECT * FROM ({query}) WHERE artifact_location LIKE 'file:%'")
    return {location for (location,) in found if location.endswith("/mlruns/runs")}


def set_artifact_uri(connection: Connection, run_id: str, uri: str) -> None:
    connection.execute("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", [uri, run_id])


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
    """Gives the runs that may match once their tags are repaired, oldest first."""
    values: dict[str, str] = {}

    def bound(*texts: str) -> str:
        names = [f"v{len(values) + index}" for index in range(len(texts))]
        values.update(zip(names, texts, strict=True))
        return ", ".join(f":{name}" for name in names)

    def has(table: str, key: str, *any_of: str) -> str:
        row = f"run_uuid = runs.run_uuid AND key = {bound(key)}"
        row += f" AND value IN ({bound(*any_of)})" if any_of else ""
        return f"EXISTS (SELECT 1 FROM {table} WHERE {row})"

    def may_have(key: str, value: str) -> str:
        if key == Tag.STUDY:
            return f"{has('tags', key, value)} OR {has('params', key, value)}"
        if key not in CHOICES:
            return has("tags", key, value)
        no_other = f"NOT {has('tags', key, *set(CHOICES[key]) - {value})}"
        if value in PARENT_PARAMS:
            return f"{no_other} OR {has('params', PARENT_PARAMS[value])}"
        return no_other

    conditions = [
        # Ids are hexadecimal, so "g" sorts after every ending of the prefix.
        f"run_uuid >= {bound(prefix)} AND run_uuid < {bound(prefix + 'g')}",
        "TRUE" if deleted else "lifecycle_stage = 'active'",
        *starmap(may_have, tags.items()),
        *(has("params", *item) for item in params.items()),
        f"{has('tags', Tag.ROLE)} OR {' AND '.join(has('params', key) for key in OUR_PARAMS)}",
    ]
    chosen = f"FROM runs WHERE ({') AND ('.join(conditions)})"

    def by_run(table: str, value: str = "value") -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = defaultdict(dict)
        query = f"SELECT run_uuid, key, {value} FROM {table} WHERE run_uuid IN"
        for run_id, key, item in connection.execute(f"{query} (SELECT run_uuid {chosen})", values):
            found[run_id][key] = math.nan if item is None else item
        return found

    connection.execute("BEGIN")  # All four queries see the same data, while workers write.
    metrics = by_run("latest_metrics", "CASE WHEN is_nan THEN NULL ELSE value END")
    all_params, all_tags = by_run("params"), by_run("tags")
    columns = "run_uuid, start_time, lifecycle_stage, status, user_id"
    rows = connection.execute(f"SELECT {columns} {chosen} ORDER BY 2, 1", values)
    return [
        StoredRun._make([run, *about, all_params[run], metrics[run], all_tags[run]])
        for run, *about in rows
    ]


def model_versions(connection: Connection) -> list[tuple[str, ...]]:
    """The name and the number of each version in the registry, and what it was made from."""
    query = """
        SELECT v.name, version, run_id, source, storage_location, source_run_id
        FROM model_versions v LEFT JOIN logged_models ON instr(source, model_id)
        WHERE current_stage != 'Deleted_Internal'"""
    return connection.execute(query).fetchall()


def models_of(connection: Connection, run_ids: Sequence[str]) -> list[str]:
    query = f"SELECT model_id FROM logged_models WHERE source_run_id IN {_GIVEN}"
    found = connection.execute(query, {"ids": json.dumps(run_ids)})
    return [model for (model,) in found if re.fullmatch("m-[0-9a-f]+", model)]


def delete_runs(connection: Connection, run_ids: Sequence[str]) -> None:
    """In one transaction. `mlflow gc` would also purge all else that the user ever deleted."""
    connection.execute("PRAGMA foreign_keys = ON")
    links = f"FROM inputs WHERE source_id IN {_GIVEN} OR destination_id IN {_GIVEN}"
    own_tables = "tags", "params", "metrics", "latest_metrics", "runs"
    for rows in (
        f"FROM input_tags WHERE input_uuid IN (SELECT input_uuid {links})",
        links,
        f"FROM logged_models WHERE source_run_id IN {_GIVEN}",
        *(f"FROM {table} WHERE run_uuid IN {_GIVEN}" for table in own_tables),
    ):
        connection.execute(f"DELETE {rows}", {"ids": json.dumps(run_ids)})


def delete_files(artifact_uri: str, tracking_uri: str) -> None:
    """All that a server keeps at the location of a run or of a model."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    get_artifact_repository(artifact_uri, tracking_uri).delete_artifacts()  # type: ignore[no-untyped-call]


def _tables(connection: Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}


def ui_app(uri: str, artifact_root: str) -> WSGIApplication:
    """What `mlflow server` gives to gunicorn. Unlike its default app, this one has no chat
    assistant, which would look for language models on this machine and can run commands."""
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = uri
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = artifact_root
    from mlflow.server import app

    if (page := Path(str(app.static_folder), "index.html")).exists():
        html = page.read_bytes().replace(b"</head>", _KEEP_VIEW + b"</head>")
        app.view_functions["serve"] = lambda: html
    return app
