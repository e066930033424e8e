"""If one of these fails after an upgrade of MLflow, tracking/internals.py must follow it.

test_ui.py does the same for `ui_app`, which needs a process of its own.
"""

import ast
import math
import sqlite3
from contextlib import closing
from pathlib import Path

from stored_results import cartpole_settings, log_run, make_result

from evosearch.tracking import internals

AWKWARD = 'it\'s "é" ` OR 1=1 --%_/../x'


def test_reading_the_tables_gives_what_mlflow_gives(store):
    parent = store.start(cartpole_settings(), "study", AWKWARD, study=AWKWARD)
    ids = [log_run(store, make_result(i), "trial", parent=parent, study=AWKWARD) for i in range(3)]
    store.client.mlflow.create_run("1", run_name="not ours")
    store.client.mlflow.delete_run(ids[0])
    for tags, params, prefix, deleted, count in [
        ({}, {}, "", False, 3),
        ({}, {}, "", True, 4),
        ({"evosearch.study": AWKWARD, "evosearch.role": "trial"}, {}, "", False, 2),
        ({"evosearch.study": "night"}, {}, "", False, 0),
        ({}, {"repeats": "2"}, "", False, 3),
        ({}, {"repeats": "3"}, "", False, 0),
        ({}, {}, ids[1][:8], False, 1),
    ]:
        direct = store.database.find(tags, params, prefix, deleted)
        assert len(direct) == count
        assert direct == store.client.find(tags, params, prefix, deleted)
    store.finish(parent, "complete", metrics={"odd": math.nan})
    assert math.isnan(store.get(parent).metrics["odd"])


def test_a_new_database_has_the_newest_known_schema(store):
    assert store.database.revision() == internals.known_revisions()[0]


def test_no_table_keeps_a_path_that_a_move_would_miss(store):
    result = make_result()
    store.log_model(log_run(store, result), result.policy)
    with closing(sqlite3.connect("mlflow.db")) as connection:
        internals.replace_prefix(connection, store.folder.as_uri(), "file:///moved")
        internals.replace_prefix(connection, str(store.folder), "file:///moved")
        rows = list(connection.iterdump())
    assert sum("file:///moved" in row for row in rows) >= 3
    assert [row for row in rows if str(store.folder) in row] == []


def test_the_ui_looks_for_saved_views_where_we_put_them(store):
    import mlflow

    scripts = Path(mlflow.__file__).parent.glob("server/js/build/static/js/*.js")
    words = [internals.VIEW_TAG.format(name="").encode(), b"viewStateShareKey"]
    texts = (path.read_bytes() for path in scripts)
    assert {word for text in texts for word in words if word in text} == set(words)


def test_no_other_file_imports_a_private_module():
    public = {"mlflow", "mlflow.db", "mlflow.entities", "mlflow.pyfunc"}
    for path in set(Path(internals.__file__).parent.rglob("*.py")) - {Path(internals.__file__)}:
        nodes = list(ast.walk(ast.parse(path.read_text())))
        modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        modules |= {a.name for node in nodes if isinstance(node, ast.Import) for a in node.names}
        assert {name for name in modules if name.startswith("mlflow")} <= public, path
