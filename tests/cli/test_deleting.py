"""`evosearch delete`: all of a thing goes, and nothing else."""

import io
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import optuna
import pytest
from stored_results import cartpole_settings, log_run, make_result
from tiny_studies import SMALL_ENDING, TINY

from evosearch.runs.recovery import life_lock

GRID = "-m", *TINY, "seed=0,1"
SEARCH = "-m", "search=hybrid", *TINY, *SMALL_ENDING, "search.trials=3", "search.name=night"


def contents():
    """Every row of the database, and every file but the locks."""
    with closing(sqlite3.connect("mlflow.db")) as connection:
        rows = {row for row in connection.iterdump() if "experiment" not in row[:25]}
    files = (path for path in Path("mlruns").rglob("*") if path.is_file())
    return rows, {path: path.read_bytes() for path in files if path.suffix != ".lock"}


def test_it_shows_what_will_go_and_asks(cli, store, monkeypatch):
    kept = log_run(store, make_result())
    before, doomed = contents(), log_run(store, make_result(), name="old")
    for answer in ("", "n\n", "yes please\n", "y\n"):
        assert store.with_prefix(doomed)
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        ran = cli("delete", "old")
        assert (doomed in ran.out, kept in ran.out) == (True, False)
        assert ran.status == (0 if answer == "y\n" else 2)
    assert contents() == before


def test_one_bad_ref_deletes_nothing(cli, store):
    run = log_run(store, make_result())
    for bad in ("nothing", "", "*", "%", "../mlruns"):
        assert "No run or study" in cli("delete", run, bad, "--yes").err
    assert store.with_prefix(run)


def test_a_study_goes_whole_and_can_then_be_run_anew(cli, store):
    other = log_run(store, result := make_result())
    store.log_model(other, result.policy)
    optuna.create_study(storage="sqlite:///trials.db", study_name="theirs")
    before, command = contents(), (*SEARCH, "search.storage=sqlite:///trials.db")
    winner = cli(*command).ref
    assert "whole study" in cli("delete", winner, "--yes").err
    store.discard(store.find(role="trial")[0].run_id)
    assert "with 3 trials, 1 " in cli("delete", "night", winner, "--yes").out
    assert contents() == before
    assert optuna.get_all_study_names("sqlite:///trials.db") == ["theirs"]

    assert cli(*command).ref != winner
    Path("trials.db").unlink()
    assert "Its trials stay" in cli("delete", "night", "--yes").out
    assert not Path("trials.db").exists()


def test_grids_of_one_name_go_one_by_one(cli, store):
    before = contents()
    first, second = cli(*GRID).ref, cli(*GRID).ref
    store.client.mlflow.update_run(second, name="renamed")
    runs = store.find(parent=second)
    assert cli("delete", first, runs[0].run_id, "--yes").status == 0
    assert [run.run_id for run in store.find(deleted=True)] == [second, runs[1].run_id]
    (journal,) = Path("mlruns/studies").glob("*/journal.log")
    storage = optuna.storages.JournalStorage(
        optuna.storages.journal.JournalFileBackend(str(journal))
    )
    stub, newest = sorted(storage.get_all_studies(), key=lambda study: study.study_name)
    assert (stub.system_attrs, newest.system_attrs["parent"]) == ({"superseded": True}, second)

    (node := journal.parent / "nodes" / "a-node").mkdir()
    with life_lock(node):
        for ref in (second, runs[1].run_id):
            assert "is running" in cli("delete", ref, "--yes").err
    store.reopen(second)  # as after kill -9
    assert cli("delete", "renamed", "--yes").status == 0
    assert contents() == before


def test_a_run_is_refused_while_a_process_may_have_it(cli, store):
    (attempt := store.files / "unfinished" / "attempt").mkdir(parents=True)
    run = store.start(cartpole_settings(), "run", "busy", tags={"evosearch.attempt": "attempt"})
    with life_lock(attempt):
        assert "Stop it" in cli("delete", run, "--yes").err
    shutil.move(attempt, "elsewhere")
    assert "as far as can be seen" in cli("delete", run, "--yes").err
    shutil.move("elsewhere", attempt)
    assert cli("delete", run, "--yes").status == 0
    assert not attempt.exists()


@pytest.mark.parametrize("source", ["runs:/{run}/model", "models:/{model}"])
def test_a_registered_model_keeps_its_run(cli, store, source):
    store.log_model(run := log_run(store, result := make_result()), result.policy)
    mlflow, model = store.client.mlflow, store.client.get_run(run).outputs.model_outputs[0].model_id
    mlflow.create_registered_model("pilot")
    mlflow.create_model_version("pilot", source.format(run=run, model=model))
    assert "pilot version 1" in cli("delete", run, "--yes").err
    mlflow.delete_model_version("pilot", "1")
    assert cli("delete", run, "--yes").status == 0
