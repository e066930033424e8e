"""The store after a kill, a move, a full disk or an upgrade."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from stored_results import empty_store, log_run, make_result

from evosearch.errors import UserError
from evosearch.tracking import artifacts
from evosearch.tracking.database import Database
from evosearch.tracking.errors import StoreError
from evosearch.tracking.store import Store


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@contextmanager
def no_writing_beyond(size):
    """The operating system refuses such writes, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


# Forked after the imports, so that all eight reach the empty folder in the same instant.
CROWD = """
import multiprocessing, os, signal, sys
import mlflow.store.tracking.sqlalchemy_store, sqlalchemy
from stored_results import Store, log_run, make_result

def die_while_creating():
    def die(connection, cursor, statement, *rest):
        if "CREATE TABLE latest_metrics" in statement:
            os.kill(os.getpid(), signal.SIGKILL)
    sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", die)
    Store()

def run():
    barrier.wait()
    log_run(Store(), result)

fork, result = multiprocessing.get_context("fork"), make_result()
barrier = fork.Barrier(8)
for group in [die_while_creating], [run] * 8:
    processes = [fork.Process(target=target) for target in group]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        print(process.exitcode)
"""


def test_eight_processes_start_together_after_one_was_killed_while_creating(tmp_path, monkeypatch):
    folder = tmp_path / "é 50%20? #it's :x"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("EVOSEARCH_CACHE", str(tmp_path / "cache"))  # It has no empty store yet.
    output = subprocess.check_output([sys.executable, "-c", CROWD], cwd=folder, text=True)

    assert output.split() == ["-9"] + ["0"] * 8
    assert {path.name for path in folder.iterdir()} == {"mlflow.db", "mlruns"}
    store = Store(folder)
    assert [record.state for record in store.find()] == ["complete"] * 8
    assert {e.name for e in store.client.mlflow.search_experiments()} == {"Default", "cartpole"}
    assert store.client.mlflow.list_artifacts(store.find()[0].run_id)


@pytest.mark.parametrize("call", ["get_run", "log_batch", "set_terminated", "set_tag"])
def test_a_finish_cut_short_is_completed_by_the_next_command(store, monkeypatch, call):
    result = make_result()
    run_id = store.start(result.settings, "trial", "cut short")
    with monkeypatch.context() as patch:
        patch.setattr(store.client.mlflow, call, lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            store.finish(run_id, "complete", result)
    assert store.database.find({}, {}, "", False)[0].tags["evosearch.state"] == "running"

    record = Store(create=False).get(run_id)
    assert (record.state, record.metrics["validation/return"]) == ("complete", 100)
    assert len(store.client.mlflow.get_metric_history(run_id, "train/best")) == 10
    assert not list(store.files.rglob("*.change"))


def test_a_result_that_the_database_has_no_room_for_arrives_later(store, caplog):
    result = make_result()
    run_id = store.start(result.settings, "trial", "waits")
    with no_writing_beyond(50_000):
        store.finish(run_id, "complete", result)
    assert "the disk has room" in caplog.text
    record = Store().get(run_id)
    assert (record.state, record.metrics["test/return"]) == ("complete", 99)


def test_a_result_that_fits_nowhere_is_an_error_and_leaves_the_run_unfinished(store):
    result = make_result()
    run_id = store.start(result.settings, "trial", "no room")
    with pytest.raises(StoreError, match="disk has room"), no_writing_beyond(100):
        store.finish(run_id, "complete", result)
    assert store.get(run_id).state == "running"
    store.finish(run_id, "complete", result)
    assert artifacts.read_result(store.get(run_id).folder()).repeats == result.repeats


def test_a_change_that_is_refused_is_kept_and_blocks_no_other(store):
    run_id = store.start(make_result().settings, "run", "fine")
    store.finish(run_id[0] + "0" * 31, "complete", make_result())
    store.finish(run_id, "failed")
    assert store.get(run_id).state == "failed"
    assert list(store.files.rglob("*.refused/files/policy.safetensors"))


def test_a_copy_never_writes_into_the_original_and_outlives_it(tmp_path):
    original = empty_store(tmp_path / "first é?%41")
    result = make_result()
    finished = log_run(original, result)
    original.log_model(finished, result.policy)
    unfinished = original.start(result.settings, "run", "unfinished")
    before = snapshot(original.folder)

    copy = Store(shutil.copytree(original.folder, tmp_path / "second ü?%42"))
    copy.finish(unfinished, "complete", result)
    copy.log_model(unfinished, result.policy)
    new = log_run(copy, result)
    assert snapshot(original.folder) == before

    shutil.rmtree(original.folder)
    for run_id in (finished, unfinished, new):
        folder = copy.get(run_id).folder()
        assert artifacts.read_result(folder).policy.sha256 == result.policy.sha256
        assert copy.client.mlflow.get_run(run_id).info.artifact_uri == folder.as_uri()
    locations = sql(copy.database.path, "SELECT artifact_location FROM logged_models")
    assert [place.startswith(copy.files.as_uri()) for (place,) in locations] == [True, True]


def test_an_older_database_is_backed_up_before_it_is_upgraded(tmp_path, caplog):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    old = empty_store(tmp_path / "old")
    run_id = log_run(old, make_result())
    newest = old.database.revision()
    command.downgrade(_get_alembic_config(old.uri), "-1")
    older = old.database.revision()
    folder = shutil.copytree(old.folder, tmp_path / "opened")
    (folder / "mlruns/7").mkdir()
    (folder / "mlruns/7/meta.yaml").touch()

    assert Store(folder, create=False).get(run_id).state == "complete"
    assert not list(folder.glob("*.backup"))
    log_run(store := Store(folder), make_result())
    assert (store.database.revision(), len(store.find())) == (newest, 2)
    backup = folder / f"mlflow.db.{older}.backup"
    assert sql(backup, "SELECT * FROM alembic_version") == [(older,)]
    assert sql(backup, "SELECT run_uuid FROM runs") == [(run_id,)]
    assert str(backup) in caplog.text
    assert "old MLflow file store" in caplog.text


def test_a_database_of_a_newer_mlflow_is_left_alone(store):
    sql("mlflow.db", "UPDATE alembic_version SET version_num = 'ffffffffffff'")
    before = store.database.path.read_bytes()
    with pytest.raises(UserError, match="newer MLflow"):
        log_run(Store(), make_result())
    assert store.database.path.read_bytes() == before


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "mlflow.db").write_text("notes " * 100)
    with pytest.raises(UserError, match="not a database"):
        Store(tmp_path)
    assert (tmp_path / "mlflow.db").read_text() == "notes " * 100


@pytest.mark.parametrize("size", [0, 50, 4096, 300_000])
def test_a_truncated_database_is_named_as_damaged_and_left_alone(store, size):
    log_run(store, make_result())
    os.truncate("mlflow.db", size)
    for use in (Store, lambda: Store(create=False).find()):
        with pytest.raises(StoreError, match=r"mlflow\.db.*damaged") as raised:
            use()
        assert "room" not in str(raised.value)
    assert store.database.path.stat().st_size == size


@pytest.mark.parametrize("decode", [unquote, str], ids=["SQLAlchemy 2.1", "SQLAlchemy 2.0"])
def test_the_uri_names_our_file_whether_or_not_sqlalchemy_decodes_it(monkeypatch, decode):
    def make_url(uri):
        return SimpleNamespace(database=decode(uri.removeprefix("sqlite:///").partition("?")[0]))

    monkeypatch.setattr("sqlalchemy.make_url", make_url)
    for folder in ("/my project", "/é 50%20 #:"):
        uri = Database(Path(folder, "mlflow.db")).uri
        assert make_url(uri).database == f"{folder}/mlflow.db"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        assert Store(create=False).database.path == Path(folder, "mlflow.db")


def test_a_sqlite_tracking_uri_is_honoured(store, tmp_path, monkeypatch):
    shared = empty_store(tmp_path / "shared ?")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared.uri)
    run_id = log_run(Store(), make_result())
    assert store.find() == []
    assert (shared.get(run_id).folder() / "policy.safetensors").exists()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "./mlruns")
    with pytest.raises(UserError, match="file store"):
        Store()
    Store(create=False)  # As an unstored `train` does, without ever using it.
