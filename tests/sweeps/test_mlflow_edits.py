"""Nothing that a user does in MLflow changes who won."""

import json
import os
import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient
from tiny_studies import SMALL_ENDING, TINY

from evosearch.cli.main import main
from evosearch.errors import UserError
from evosearch.reporting import report
from evosearch.runs import export, refs
from evosearch.runs.studies import read_study
from evosearch.tracking.store import Store

SEEDS = int(os.environ.get("EVOSEARCH_TEST_SEEDS", 1))
SEARCH = ("-m", "search=hybrid", *TINY, *SMALL_ENDING, "search.name=edited")
TAGS = [
    *("mlflow.parentRunId", "evosearch.role", "evosearch.state", "evosearch.study"),
    *("evosearch.trial", "evosearch.selection", "evosearch.job", "evosearch.params"),
    *("evosearch.format", "evosearch.env", "evosearch.identity", "evosearch.weights_sha256"),
]
VALUES = ["0", "1", "99", "winner", "trial", "study", "complete", "running", "failed", "{}", "?"]


@pytest.fixture
def cli(store, capsys, monkeypatch):
    """Pictures and the MLflow model take most of the time, and name no winner."""
    for name in ("_search_pictures", "_training_pictures", "_animation"):
        monkeypatch.setattr(report, name, lambda *_, **__: {})
    monkeypatch.setattr(export, "write_figures", lambda *_: None)
    monkeypatch.setattr(Store, "log_model", lambda *_: None)

    def run(*arguments):
        status, shown = main(arguments), capsys.readouterr()
        assert status == 0, shown.err
        return shown.out

    return run


def edit_at_random(chance, mlflow, parent, winner):
    experiment = mlflow.get_run(parent).info.experiment_id
    runs = mlflow.search_runs([experiment], run_view_type=3, order_by=["start_time"])
    ids = [run.info.run_id for run in runs]
    run_id = chance.choice([parent, winner, ids[-1], chance.choice(ids), chance.choice(ids)])
    run = mlflow.get_run(run_id)
    edit = chance.choice(["delete", "rename", "rename all", "retag", "retag", "untag", "untag"])
    if run.info.lifecycle_stage == "deleted":
        mlflow.restore_run(run_id)
    elif edit == "delete" and run_id != parent:
        mlflow.delete_run(run_id)
    elif edit == "rename":
        mlflow.update_run(run_id, name=f"run {chance.random()}")
    elif edit == "rename all":
        mlflow.rename_experiment(experiment, f"experiment {chance.random()}")
    elif edit == "retag":
        mlflow.set_tag(run_id, chance.choice(TAGS), chance.choice(VALUES))
    elif (tag := chance.choice(TAGS)) in run.data.tags:
        mlflow.delete_tag(run_id, tag)


def assert_all_name(winner, cli, mlflow, parent, folder):
    score = mlflow.get_run(winner).data.metrics["test/return"]
    listed = {row["run_id"]: row for row in json.loads(cli("list", "--json"))}
    name = listed[parent]["name"]
    assert listed[parent]["test/return"] == mlflow.get_run(parent).data.metrics["test/return"]
    assert (listed[parent]["test/return"], listed[parent]["state"]) == (score, "complete")
    (trial,) = (row for row in json.loads(cli("list", name, "--json")) if row["winner"])
    cli("report", name, "-o", "page.html")
    cli("export", "edited", folder)
    exported = refs.read_record(Path(folder))
    assert (exported.run_id, exported.tags["evosearch.trial"]) == (winner, str(trial["number"]))
    for page in ("page.html", f"{folder}/report.html"):
        assert re.findall(r"reproduce (\w{32})", Path(page).read_text()) == [winner]
    assert refs.resolve(winner[:12]).role == "winner"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_command_names_the_same_winner_whatever_is_edited(cli, store, seed):
    chance, mlflow, parent = random.Random(seed), MlflowClient(store.uri), None
    for trials in (3, 4, 6):
        command = (*SEARCH, f"search.trials={trials}")
        winner = re.search(r"^REF (\w+)", cli(*command), re.MULTILINE)[1]
        parent = parent or store.find(role="study")[0].run_id
        for _ in range(20):
            edit_at_random(chance, mlflow, parent, winner)
        assert_all_name(winner, cli, mlflow, parent, f"export-{trials}")
        assert f"REF {winner}" in cli(*command)
        study = read_study(store, "edited")
        assert (study.run.run_id, len(study.trials), study.provisional) == (parent, trials, False)
    assert len(mlflow.search_experiments()) == 2  # with MLflow's default one


def test_a_finished_search_says_that_nothing_was_trained(search, caplog):
    search("search.trials=1")
    assert "Nothing was trained" not in caplog.text
    search("search.trials=1")
    assert "Nothing was trained" in caplog.text


def test_a_deleted_study_starts_anew_and_a_restored_one_goes_on(search, store):
    mlflow, first = MlflowClient(store.uri), search("search.trials=1")
    experiment = mlflow.get_run(first.run.run_id).info.experiment_id
    mlflow.delete_experiment(experiment)
    second = search("search.trials=1")
    assert store.get(first.run.run_id).deleted
    assert {run.parent for run in store.find()} == {None, second.run.run_id}

    mlflow.restore_experiment(experiment)
    mlflow.delete_run(second.run.run_id)
    extended = search("search.trials=2")
    assert extended.run.run_id == first.run.run_id
    assert extended.selections[0].winner.run_id == first.selections[0].winner.run_id


def test_a_purged_winner_is_named_and_trained_again(search, store):
    first = search("search.trials=1").selections[0].winner
    with closing(sqlite3.connect("mlflow.db")) as database, database:  # as `mlflow gc` does
        database.execute("DELETE FROM runs WHERE run_uuid = ?", [first.run_id])
    with pytest.raises(UserError, match="purged"):
        refs.resolve(first.study).folder()
    (again,) = search("search.trials=1").selections
    assert again.winner.metrics["test/return"] == first.metrics["test/return"]
    assert again.winner.folder().is_dir()


@pytest.mark.parametrize("output", ["mlflow.db", "out.pdf"])
def test_a_report_is_written_only_as_html(store, capsys, output):
    before = Path("mlflow.db").read_bytes()
    assert main(["report", "anything", "-o", output]) == 2
    assert "should end in .html" in capsys.readouterr().err
    assert Path("mlflow.db").read_bytes() == before
