"""The store after the user has deleted, renamed or retagged things in MLflow."""

import random
import shutil
import sys

import pytest
from stored_results import cartpole_settings, log_run, make_result

from evosearch.errors import UserError
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store


@pytest.fixture
def mlflow(store):
    return store.client.mlflow


def experiment_of(store, run_id):
    mlflow = store.client.mlflow
    return mlflow.get_experiment(mlflow.get_run(run_id).info.experiment_id).name


def start(store, role="run", env="cartpole", **links):
    return store.start(cartpole_settings().replace({"env.name": env}), role, role, **links)


def test_a_run_deleted_while_it_trains_gets_its_result_and_stays_deleted(store, mlflow):
    result, run_id = make_result(), start(store)
    mlflow.delete_run(run_id)
    store.tag(run_id, "note", "dropped")
    store.finish(run_id, "complete", result)
    store.log_model(run_id, result.policy)
    store.write_file(run_id, "notes.txt", b"kept")

    record = store.get(run_id)
    assert (record.deleted, record.state, record.metrics["test/return"]) == (True, "complete", 99)
    assert artifacts.read_result(record.folder()).repeats == result.repeats
    assert store.read_file(run_id, "notes.txt") == b"kept"
    assert (record.folder() / "model/MLmodel").exists()
    assert store.find() == []


def test_a_kill_while_a_deleted_run_is_written_to_does_not_bring_it_back(
    store, mlflow, monkeypatch
):
    run_id = start(store)
    mlflow.delete_run(run_id)
    monkeypatch.setattr(mlflow, "delete_run", lambda _: sys.exit())
    with pytest.raises(SystemExit):
        store.finish(run_id, "complete", make_result())
    record = Store().get(run_id)
    assert (record.deleted, record.state) == (True, "complete")


def test_a_run_deleted_in_the_middle_of_its_finish_gets_its_result(store, mlflow, monkeypatch):
    run_id, log_batch = start(store), mlflow.log_batch

    def delete_first(*arguments):
        monkeypatch.setattr(mlflow, "log_batch", log_batch)
        mlflow.delete_run(run_id)
        log_batch(*arguments)

    monkeypatch.setattr(mlflow, "log_batch", delete_first)
    store.finish(run_id, "complete", make_result())
    assert (store.get(run_id).deleted, store.get(run_id).state) == (True, "complete")


def test_a_deleted_experiment_stays_deleted_with_its_runs(store, mlflow):
    study = start(store, "study")
    running = start(store, "trial", parent=study)
    mlflow.delete_experiment("1")
    store.finish(running, "complete", make_result())
    new = [start(store), start(store, "trial", parent=study)]

    assert [record.run_id for record in store.find()] == new
    assert {experiment_of(store, run_id) for run_id in new} == {"cartpole (evosearch)"}
    assert mlflow.get_experiment("1").lifecycle_stage == "deleted"
    assert store.get(running).state == "complete"
    mlflow.delete_experiment("2")
    assert experiment_of(store, start(store)) == "cartpole (evosearch 2)"


@pytest.mark.parametrize("lost_tags", [[], ["evosearch.env", "evosearch.user"]])
def test_runs_follow_a_renamed_experiment(store, mlflow, lost_tags):
    start(store)
    for key in lost_tags:  # As in a store that an earlier version made.
        mlflow.delete_experiment_tag("1", key)
    mlflow.rename_experiment("1", "poles")
    assert experiment_of(store, start(store, env="acrobot")) == "acrobot"
    assert experiment_of(store, start(store)) == "poles"


def test_children_go_to_their_parents_experiment_unless_a_grid_changes_env(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "thesis")
    study, grid = start(Store(), "study"), start(Store(), "grid")
    for parent, env, expected in [
        (study, "cartpole", "thesis"),
        (study, "acrobot", "thesis"),
        (grid, "cartpole", "thesis"),
        (grid, "acrobot", "acrobot"),
    ]:
        assert experiment_of(store, start(store, env=env, parent=parent)) == expected


def test_the_experiment_that_the_environment_names_is_used(store, mlflow, monkeypatch, tmp_path):
    theirs = mlflow.create_experiment("thesis", str(tmp_path / "their files"))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "thesis")
    by_name = log_run(Store(), make_result())
    moved = Store(shutil.copytree(store.folder, tmp_path / "moved"))
    assert experiment_of(moved, by_name) == "thesis"
    assert (
        moved.client.mlflow.get_run(by_name).info.artifact_uri
        == moved.get(by_name).folder().as_uri()
    )

    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", theirs)
    assert experiment_of(store, start(Store())) == "thesis"
    mlflow.delete_experiment(theirs)
    for wrong in (theirs, "77", "seven"):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", wrong)
        with pytest.raises(UserError, match=f"MLFLOW_EXPERIMENT_ID={wrong}"):
            start(Store())

    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "thesis")
    assert {experiment_of(store, start(Store())) for _ in range(2)} == {"thesis (2)"}


def fill(store):
    result = make_result()
    study = store.start(
        result.settings, "study", "night", study="night", params={"evosearch.study": "night"}
    )
    grid = store.start(result.settings, "grid", "sweep", params={"evosearch.grid": "0f"})
    log_run(store, result, "trial", "trial 0", "complete", parent=study, study="night")
    log_run(store, result, "trial", "trial 1", "pruned", parent=study, study="night")
    log_run(store, result, "winner", "winner: trial 0", parent=study, study="night")
    log_run(store, result, "run", "seed=1", parent=grid)
    store.finish(start(store), "failed")
    return store.find()


@pytest.mark.parametrize("through", ["tables", "MLflow's search"])
def test_no_edit_of_tags_changes_what_a_run_is(store, mlflow, caplog, monkeypatch, through):
    caplog.set_level("WARNING")
    before, draw = fill(store), random.Random(0)
    assert caplog.text == ""
    if through != "tables":
        client = store.client
        monkeypatch.setattr(type(store.database), "find", lambda _, *query: client.find(*query))

    def facts(records):
        return [(run.run_id, run.role, run.state, run.env) for run in records]

    for record in before:
        for key in ("role", "state", "env", "format"):
            if nonsense := draw.choice([None, None, "?", "-1"]):
                mlflow.set_tag(record.run_id, f"evosearch.{key}", nonsense)
            else:
                mlflow.delete_tag(record.run_id, f"evosearch.{key}")
        if record.role in ("study", "grid"):
            mlflow.set_tag(record.run_id, "evosearch.env", "cartpole")

    assert facts(store.find()) == facts(store.get(run.run_id) for run in before) == facts(before)
    for query in ("role", "state"):
        for value in {getattr(run, query) for run in before}:
            expected = [run for run in before if getattr(run, query) == value]
            assert facts(store.find(**{query: value})) == facts(expected)
    assert [caplog.text.count(run.run_id[:8]) for run in before] == [1] * len(before)


def test_a_parent_is_known_by_its_param_whatever_its_tags(store, mlflow):
    study, grid, *_ = fill(store)
    for key, value in {"evosearch.role": "trial", "evosearch.study": "day"}.items():
        mlflow.set_tag(study.run_id, key, value)
    mlflow.delete_tag(grid.run_id, "evosearch.role")

    (found,) = store.find(params={"evosearch.study": "night"})
    assert (found.run_id, found.role, found.study) == (study.run_id, "study", "night")
    assert store.find(role="study", study="night") == [found]
    assert store.find(study="day") == []
    assert found not in store.find(role="trial")
    assert [run.role for run in store.find(params={"evosearch.grid": "0f"})] == ["grid"]


def test_a_run_with_no_tags_or_false_ones_still_gets_its_result(store, mlflow):
    bare, lied_about = start(store), start(store)
    for key in mlflow.get_run(bare).data.tags:
        mlflow.delete_tag(bare, key)
    for key, value in {"state": "complete", "role": "study", "trial": "one"}.items():
        mlflow.set_tag(lied_about, f"evosearch.{key}", value)
    for run_id in (bare, lied_about):
        store.finish(run_id, "complete", make_result())
        record = store.get(run_id)
        assert (record.role, record.state, record.metrics["test/return"]) == ("run", "complete", 99)
        assert "evosearch.trial" not in record.tags
