"""What MLflow shows of a study follows its extensions."""

import shlex
from dataclasses import replace

import pytest
from tiny_studies import SMALL_ENDING, TINY

from evosearch.cli.main import main
from evosearch.config.compose import Recipe
from evosearch.reporting import report
from evosearch.runs.studies import read_study
from evosearch.sweeps.marks import mark_runs
from evosearch.sweeps.search import run_search
from evosearch.tracking.store import Store

SEARCH = ("search=hybrid", *TINY, *SMALL_ENDING, "search.name=grown")
DESCRIPTION = "mlflow.note.content"


@pytest.fixture(autouse=True)
def _without_slow_files(monkeypatch):
    monkeypatch.setattr(report, "write_report", lambda _, path, **__: path.touch())
    monkeypatch.setattr(Store, "log_model", lambda *_: None)


def test_the_command_and_the_marks_follow_an_extension(store):
    def command():
        return shlex.split(read_study(store, "grown").run.tags["evosearch.command"])

    def names():
        return {run.run_id: run.name for run in store.find(study="grown")}

    assert main(["-m", *SEARCH, "search.trials=3"]) == 0
    first, mlflow = read_study(store, "grown"), store.client.mlflow
    assert first.run.params["switchover"] == first.search.space["switchover"]
    note = first.run.tags[DESCRIPTION]
    mlflow.set_tag(first.run.run_id, DESCRIPTION, f"My own note.\n\n{note}")

    assert main(["-m", *SEARCH, "search.trials=5"]) == 0
    assert main(["-m", *SEARCH, "search.trials=4"]) == 0
    assert command() == ["-m", *SEARCH, "search.trials=5"]
    study = run_search(Recipe((*SEARCH, "search.trials=7")))
    assert command() == ["-m", *SEARCH, "search.trials=7"]

    *earlier, newest = study.selections
    note = study.run.tags[DESCRIPTION]
    assert note.startswith("My own note.")
    assert note.count("Winner: ") == 1
    assert f"[the winner](#/runs/{newest.winner.run_id})" in note
    assert newest.winner.metrics["noise"] == newest.baseline.metrics["noise"] == newest.noise
    assert names()[newest.trial.run.run_id].endswith("winner)")
    assert [s.winner.name.endswith("(superseded)") for s in study.selections] == [True, True, False]

    # Whichever trial won above, another one wins here, and a third has the user's own name.
    winners = {0, *(selection.trial.number for selection in study.selections)}
    other, renamed, *_ = (trial for trial in study.trials if trial.number not in winners)
    mlflow.update_run(renamed.run.run_id, name="mine (winner)")
    mark_runs(store, replace(study, selections=(*earlier, newest, replace(newest, trial=other))))
    assert names()[other.run.run_id].endswith(("(winner)", ", winner)"))
    assert names()[newest.trial.run.run_id].endswith("earlier winner)")
    assert names()[renamed.run.run_id] == "mine (winner)"
    assert any(name.startswith("trial 0 (defaults") for name in names().values())
