"""What the store holds, checked through MLflow's own client."""

import logging
import os
import pickle
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from logging.handlers import BufferingHandler

import pytest
from stored_results import cartpole_settings, empty_store, log_run, make_result

from evosearch.errors import UserError
from evosearch.runs import refs
from evosearch.settings.run import PolicySettings
from evosearch.tracking import artifacts
from evosearch.tracking.errors import StoreError
from evosearch.tracking.metrics import MAX_POINTS
from evosearch.tracking.store import Store

AWKWARD = 'it\'s "é" ` OR 1=1 --%_/../x'


def history(store, run_id, name):
    return [(m.step, m.value) for m in store.client.mlflow.get_metric_history(run_id, name)]


def test_a_finished_run_has_its_params_metrics_tags_and_files(store):
    result = make_result(100)
    run = store.client.mlflow.get_run(run_id := log_run(store, result))

    assert run.info.status == "FINISHED"
    assert store.client.mlflow.get_experiment(run.info.experiment_id).name == "cartpole"
    assert run.data.params.keys() == result.settings.flat().keys()
    assert run.data.params["env.id"] == "CartPole-v1"
    assert run.data.metrics == {
        "train/best": 210,
        "train/mean": 105,
        "validation/return": 100,
        "test/return": 99,
        "test/saved_return": 104,
        "env_steps": 2000,
        "seconds": 1,
        "steps_per_second": 2000,
        "repeats": 2,
    }
    assert run.data.tags.items() >= {
        ("evosearch.role", "run"),
        ("evosearch.state", "complete"),
        ("evosearch.backend", "compiled"),
        ("evosearch.weights_sha256", result.policy.sha256),
        ("evosearch.format", "2"),
    }
    listed = {file.path for file in store.client.mlflow.list_artifacts(run_id)}
    assert listed >= {"config.yaml", "policy.safetensors", "repeats.json", "versions.json"}
    stored = artifacts.read_result(store.get(run_id).folder())
    assert (stored.settings, stored.repeats) == (result.settings, result.repeats)
    assert stored.policy.sha256 == result.policy.sha256


def test_long_curves_are_thinned_and_end_on_the_chosen_policies(store):
    run_id = log_run(store, make_result(100, generations=1000))
    curve = sorted(history(store, run_id, "train/mean"))
    assert len(curve) == MAX_POINTS
    assert [value for _, value in curve] == pytest.approx([105 * s / 1e5 for s, _ in curve])
    assert max(history(store, run_id, "validation/return")) == (100_001, 100)


def test_a_late_change_cannot_undo_or_replace_a_complete_run(store):
    result = make_result()
    run_id = log_run(store, result)
    before = store.get(run_id)
    other_weights = replace(
        result, policy=replace(result.policy, weights=result.policy.weights + 1)
    )
    store.reopen(run_id)
    store.finish(run_id, "failed", reason="late")
    store.finish(run_id, "pruned", result)
    store.finish(run_id, "complete", other_weights)
    assert store.get(run_id) == before


def test_finishing_again_doubles_nothing_and_takes_newer_values(store):
    result = make_result()
    run_id = log_run(store, result)
    before = {name: history(store, run_id, name) for name in store.get(run_id).metrics}
    store.finish(run_id, "complete", make_result(changes={"workers": 3}))
    assert {name: history(store, run_id, name) for name in before} == before
    for best in (5, 3):
        store.finish(run_id, "complete", metrics={"best": best})
        assert store.get(run_id).metrics["best"] == best


def test_a_rerun_keeps_its_run_and_drops_the_old_reason(store):
    run_id = store.start(cartpole_settings(), "trial", "trial 0")
    store.finish(run_id, "killed", reason="Ctrl-C")
    assert store.get(run_id).reason == "Ctrl-C"
    assert store.client.mlflow.get_run(run_id).info.status == "KILLED"
    store.reopen(run_id)
    assert (store.get(run_id).state, store.get(run_id).reason) == ("running", None)
    assert store.client.mlflow.get_run(run_id).info.status == "RUNNING"


def test_sorting_on_score_puts_pruned_trials_last(store):
    for level, state in [(10, "complete"), (500, "pruned"), (30, "complete")]:
        log_run(store, make_result(level), "trial", str(level), state)
    runs = store.client.mlflow.search_runs(["1"], order_by=["metrics.score DESC"])
    assert [run.info.run_name for run in runs] == ["30", "10", "500"]


def test_odd_keys_long_values_and_quotes_survive(store):
    kwargs = {"a[0]": 1, "a(0)": 2, "../up": 3, "k" * 300: 4, "long": "x" * 9000 + "end"}
    result = make_result(changes={"env.kwargs": kwargs, "env.name": AWKWARD})
    run_id = log_run(store, result, name=AWKWARD, study=AWKWARD)
    log_run(store, result, study="other")

    (record,) = store.find(study=AWKWARD)
    assert (record.run_id, record.name, record.env) == (run_id, AWKWARD, AWKWARD)
    assert len([key for key in record.params if key.startswith("env.kwargs")]) == len(kwargs)
    assert record.params["env.kwargs.long"].endswith("xend")
    assert artifacts.read_settings(record.folder()).env.kwargs == kwargs
    assert {path.name for path in store.files.iterdir()} <= {"runs", "pending", "database.lock"}
    with pytest.raises(UserError, match="not a run id"):
        store.finish("../../x", "failed")


def test_find_goes_past_a_thousand_runs(store):
    run_id = store.start(cartpole_settings(), "trial", "trial")
    with closing(sqlite3.connect("mlflow.db")) as connection, connection:
        for number in range(1010):
            for table, columns in [
                (
                    "runs",
                    "start_time, status, lifecycle_stage, artifact_uri, experiment_id, user_id",
                ),
                ("tags", "key, value"),
            ]:
                connection.execute(
                    f"INSERT INTO {table} (run_uuid, {columns}) "
                    f"SELECT ?, {columns} FROM {table} WHERE run_uuid = ?",
                    (f"{number:032x}", run_id),
                )
    assert len(store.find(role="trial")) == len(store.client.find({}, {}, "", False)) == 1011
    with pytest.raises(UserError, match="Give more"):
        refs.resolve_in(store, "0000")


def test_an_experiment_that_the_user_made_is_left_to_them(store):
    theirs = store.client.mlflow.create_experiment("cartpole")
    run_id = log_run(store, make_result())
    assert not store.client.mlflow.search_runs([theirs])
    assert store.client.mlflow.list_artifacts(run_id)


def test_data_of_a_newer_format_is_refused(store, caplog):
    record = store.get(log_run(store, make_result()))
    repeats = record.folder() / "repeats.json"
    repeats.write_text(repeats.read_text().replace('"format": 2', '"format": 3'))
    store.client.mlflow.set_tag(record.run_id, "evosearch.format", "3")
    (record,) = store.find()
    assert "newer evosearch" in caplog.text
    with pytest.raises(UserError, match="newer evosearch"):
        artifacts.read_result(record.folder())


def test_passwords_are_stored_nowhere(store, tmp_path):
    url = "postgresql://ada:s3cr/et@db.invalid/runs"
    result = make_result(changes={"env.kwargs": {"source": url}})
    network = PolicySettings.model_validate({"name": "module", "_target_": "a:B", "source": url})
    result = replace(result, policy=replace(result.policy, settings=network))
    run_id = store.start(result.settings, "study", url, tags={"at": url}, params={"storage": url})
    store.finish(run_id, "failed", result, reason=f"cannot reach {url}")
    (tmp_path / "search.yaml").write_text(f"storage: {url}\n")
    store.attach(run_id, tmp_path / "search.yaml")

    assert store.get(run_id).params["storage"] == "postgresql://ada:***@db.invalid/runs"
    assert (store.get(run_id).folder() / "search.yaml").exists()
    assert artifacts.read_result(store.get(run_id).folder()).policy.sha256 == result.policy.sha256
    assert not [p for p in store.folder.rglob("*") if p.is_file() and b"s3cr" in p.read_bytes()]


def test_a_file_is_written_at_once_or_never(store):
    run_id = store.start(cartpole_settings(), "study", "night")
    for content in (b"first", b"second"):
        store.write_file(run_id, "record.json", content)
    assert store.read_file(run_id, "record.json") == b"second"
    (store.get(run_id).folder() / "blocked").mkdir()
    with pytest.raises(StoreError):
        store.write_file(run_id, "blocked", b"third")
    store.require_delivered(run_id)


def test_the_hosts_own_use_of_mlflow_and_ours_leave_each_other_alone(store, tmp_path, monkeypatch):
    import mlflow

    theirs = empty_store(tmp_path / "theirs")
    environment = dict(os.environ, MLFLOW_ENABLE_ASYNC_LOGGING="true")
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(mlflow.tracking.fluent, "_active_experiment_id", None)
    mlflow.set_tracking_uri(theirs.uri)
    try:
        experiment = mlflow.set_experiment("notebook")
        with mlflow.start_run() as active, mlflow.set_active_model(name="theirs") as model:
            before = dict(environment)
            here = log_run(Store(store.folder), make_result())
            there = log_run(Store(), make_result())
            assert environment == before
            assert (mlflow.active_run(), mlflow.get_active_model_id()) == (active, model.model_id)
    finally:
        mlflow.set_tracking_uri(None)

    assert [(run.run_id, run.state) for run in store.find()] == [(here, "complete")]
    assert [(run.run_id, run.state, run.parent) for run in theirs.find()] == [
        (there, "complete", None)
    ]
    assert theirs.client.mlflow.get_run(there).info.experiment_id == experiment.experiment_id
    assert not theirs.client.mlflow.get_logged_model(model.model_id).metrics
    assert not theirs.client.mlflow.get_run(active.info.run_id).data.metrics


def test_a_store_in_use_can_be_sent_to_a_worker(store):
    run_id = store.start(cartpole_settings(), "run", "sent")
    pickle.loads(pickle.dumps(store)).finish(run_id, "failed")
    assert store.get(run_id).state == "failed"


def test_reading_creates_nothing(tmp_path):
    store = Store(tmp_path, create=False)
    assert store.find() == []
    with pytest.raises(UserError, match="there is no store"):
        refs.resolve_in(store, "abc")
    assert not any(tmp_path.iterdir())


def test_reading_imports_nothing_heavy(store):
    run_id = log_run(store, make_result())
    program = (
        "import sys; from evosearch.runs import refs\n"
        f"print(refs.resolve('{run_id}').state)\n"
        "print({'mlflow', 'torch', 'numba', 'optuna'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["complete", "set()"]


HOST = """
import os
os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "9"
os.environ.pop("MLFLOW_DISABLE_TELEMETRY", None)
os.environ["DO_NOT_TRACK"] = "true"  # Whatever this test finds, nothing is sent.
def switches():
    return {name: value for name, value in os.environ.items() if "MLFLOW" in name}
before = switches()

import sys
class Spy:
    def find_spec(self, name, *_):
        if name == "mlflow.telemetry":
            print(os.environ.get("MLFLOW_DISABLE_TELEMETRY"))
sys.meta_path.insert(0, Spy())

from evosearch.tracking.store import Store
client = Store().client
names = "MLFLOW_DISABLE_TELEMETRY", "MLFLOW_HTTP_REQUEST_MAX_RETRIES"
client.call(lambda: print(*map(os.environ.get, names)))
print(switches() == before)
"""


def test_telemetry_is_off_for_our_calls_and_the_environment_is_left_as_it_was(store):
    output = subprocess.check_output([sys.executable, "-c", HOST], text=True)
    assert output.split() == ["true", "true", "9", "True"]


def test_mlflow_is_silent_in_our_calls_but_not_in_the_hosts_threads(monkeypatch):
    from evosearch.tracking.connection import our_switches

    logger, seen = logging.getLogger("mlflow"), BufferingHandler(9)
    monkeypatch.setattr(logger, "handlers", [seen])
    with our_switches(), ThreadPoolExecutor() as host:
        logger.error("ours")
        host.submit(logger.error, "theirs")
    logger.error("later")
    assert [record.msg for record in seen.buffer] == ["theirs", "later"]


def test_a_new_store_is_a_copy_of_an_empty_one_that_points_at_its_own_folder(tmp_path):
    for name in "first", "second":
        (tmp_path / name).mkdir()
        Store(tmp_path / name)
        with closing(sqlite3.connect(tmp_path / name / "mlflow.db")) as database:
            locations = database.execute("SELECT artifact_location FROM experiments").fetchall()
        assert locations == [((tmp_path / name / "mlruns" / "0").as_uri(),)]
