"""A lab's tracking server with logins: a real one, on loopback."""

import os
import signal
import uuid
from urllib.parse import parse_qs, urlsplit

import pytest
from servers import LOGIN_PASSWORD, mlflow_server
from stored_results import empty_store, log_run, make_result
from tiny_studies import SMALL_ENDING, TINY

import evosearch
from evosearch.sweeps import driver
from evosearch.tracking import artifacts
from evosearch.tracking.errors import AccessError, StoreError
from evosearch.tracking.store import Store
from evosearch.tracking.ui.server import serve
from evosearch.tracking.ui.views import save_views


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mlflow_server(empty_store(tmp_path_factory.mktemp("lab")).folder, logins=True) as server:
        server.add_user("ada")
        server.add_user("bob")
        yield server


@pytest.fixture
def log_in(server, folder, monkeypatch):
    def log_in(name, password=LOGIN_PASSWORD):
        url = server.url.replace("//", f"//{name}:{password}@")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        return Store()

    return log_in


@pytest.fixture
def result():
    """It has an env name, and so an experiment, that no other test uses."""
    return make_result(changes={"env.name": f"env-{uuid.uuid4().hex[:8]}"})


def experiment_of(store, run_id):
    return store.client.mlflow.get_experiment(store.client.get_run(run_id).info.experiment_id)


def test_each_user_trains_the_same_env_and_has_a_study_of_the_same_name(log_in, result):
    env, studies = result.settings.env.name, {}
    for user in ("ada", "bob"):
        store = log_in(user)
        assert store.find(params={"evosearch.study": env}, mine=True) == []
        study = store.start(
            result.settings, "study", env, study=env, params={"evosearch.study": env}
        )
        trial = log_run(store, result, "trial", parent=study, study=env)
        assert experiment_of(store, trial).name == {"ada": env, "bob": f"{env} (bob)"}[user]
        studies[user] = study

    for user, study in studies.items():
        store = log_in(user)
        assert [run.run_id for run in store.find(role="study", study=env)] == [*studies.values()]
        assert [run.run_id for run in store.find(role="study", study=env, mine=True)] == [study]


def test_a_login_is_also_known_from_the_environment_or_mlflows_file(
    server, log_in, result, monkeypatch, tmp_path
):
    record = (ada := log_in("ada")).get(ada.start(result.settings, "run", "hers"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".mlflow").mkdir()
    (tmp_path / ".mlflow/credentials").write_text("[mlflow]\nmlflow_tracking_username = ada\n")
    assert Store().owns(record)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "bob")
    assert not Store().owns(record)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url.replace("//", "//a-token@"))
    assert "a-token" not in Store().client.experiments.users


def test_401_and_403_are_named_and_the_result_waits_for_the_right_login(
    server, log_in, result, monkeypatch
):
    run_id = log_in("ada").start(result.settings, "run", "hers")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", result.settings.env.name)
    with pytest.raises(AccessError, match=r"permission \(403\)"):
        log_in("bob").start(result.settings, "run", "his")
    # MLflow's client remembers the login of a run's first upload, so this run has had none.
    ada = log_in("ada")
    empty = ada.client.mlflow.create_run(experiment_of(ada, run_id).experiment_id)
    with pytest.raises(AccessError, match=r"permission \(403\)"):
        log_in("bob").write_file(empty.info.run_id, "notes.txt", b"his")

    stranger = log_in("ada", "mistyped")
    stranger.finish(run_id, "complete", result)
    for use in (stranger.find, lambda: stranger.require_delivered(run_id)):
        with pytest.raises(AccessError, match=r"login \(401\)") as raised:
            use()
        assert "mistyped" not in str(raised.value)
    assert log_in("ada").get(run_id).state == "complete"


@pytest.mark.parametrize("deleted", [False, True])
def test_what_others_made_is_left_alone_even_by_an_admin(log_in, result, deleted):
    hers = log_in("ada").client.mlflow
    experiment_id = hers.create_experiment(result.settings.env.name)
    if deleted:
        hers.delete_experiment(experiment_id)
    before = vars(hers.get_experiment(experiment_id))
    admin = log_in("admin")
    run_id = log_run(admin, result)
    assert experiment_of(admin, run_id).experiment_id != experiment_id
    assert vars(hers.get_experiment(experiment_id)) == before


def test_the_ui_links_to_anothers_runs_and_writes_nothing(log_in, result):
    ada = log_in("ada")
    study = ada.start(result.settings, "study", "night", study="night")
    trial = log_run(ada, result, "trial", parent=study, study="night")
    before = experiment_of(ada, study)

    for reader in map(log_in, ["bob", "admin"]):
        (_, link), _ = save_views(reader, reader.get(study))
        page = urlsplit(urlsplit(link).fragment)
        (search,) = parse_qs(page.query)["searchFilter"]
        runs = reader.client.mlflow.search_runs([page.path.split("/")[2]], search)
        assert [run.info.run_id for run in runs] == [trial]
    assert experiment_of(ada, study).tags == before.tags
    assert "viewStateShareKey" in next(save_views(ada, ada.get(study)))[1]


def test_a_deleted_run_without_a_role_is_written_and_read(log_in, result):
    ada = log_in("ada")
    run_id = ada.start(result.settings, "run", "gone")
    ada.client.mlflow.delete_tag(run_id, "evosearch.role")
    assert run_id in [run.run_id for run in ada.find()]
    ada.client.mlflow.delete_experiment(experiment_of(ada, run_id).experiment_id)
    ada.finish(run_id, "complete", result)
    ada.write_file(run_id, "notes.txt", b"kept")

    record = ada.get(run_id)
    assert (record.deleted, record.role, record.state) == (True, "run", "complete")
    assert artifacts.read_result(record.folder()).repeats == result.repeats
    assert ada.read_file(run_id, "notes.txt") == b"kept"


@pytest.mark.parametrize("fault", ["in the client's library", "behind the server"])
def test_a_failing_artifact_store_loses_nothing_and_breaks_nothing(
    server, log_in, result, monkeypatch, caplog, fault
):
    def fail(*_):
        raise Exception("Unable to locate credentials")

    for pause in ("FACTOR", "JITTER"):
        monkeypatch.setenv(f"MLFLOW_HTTP_REQUEST_BACKOFF_{pause}", "0")
    ada = log_in("ada")
    run_id = ada.start(result.settings, "run", "waits")
    (blocked,) = server.folder.glob(f"mlartifacts/*/{run_id}")
    with monkeypatch.context() as patch:
        if fault == "behind the server":
            blocked.rename(blocked.with_suffix(".away"))
            blocked.touch()
        else:
            patch.setattr("mlflow.MlflowClient.log_artifacts", fail)
        ada.finish(run_id, "complete", result)
        assert "artifact store" in caplog.text
        with pytest.raises(StoreError, match="artifact store"):
            ada.require_delivered(run_id)

        assert Store().get(run_id).state == "running"
        caplog.clear()
        evosearch.train("budget.steps=2000", "test.episodes=1", "workers=1", env="cartpole")
        assert "artifact store" not in caplog.text
    if blocked.is_file():
        blocked.unlink()

    record = Store().get(run_id)
    assert record.state == "complete"
    assert artifacts.read_result(record.folder()).repeats == result.repeats


def test_a_dropped_connection_is_not_noticed(log_in, result, monkeypatch):
    import requests

    store, send = log_in("ada"), requests.Session.send

    def drop_once(*_, **__):
        monkeypatch.setattr(requests.Session, "send", send)
        raise requests.ConnectionError("Connection reset by peer")

    monkeypatch.setattr(requests.Session, "send", drop_once)
    assert store.get(store.start(result.settings, "run", "unaware")).name == "unaware"


def test_a_server_that_hangs_is_waited_for_once_and_loses_no_result(
    server, log_in, result, monkeypatch, folder, capfd, caplog
):
    import requests

    store, waits, send = log_in("ada"), [], requests.Session.send
    run_id = store.start(result.settings, "winner", "winner")

    def send_in_haste(session, request, *, timeout, **options):
        waits.append(timeout * (1 + session.get_adapter(request.url).max_retries.total))
        return send(session, request, timeout=0.1, **options)

    os.killpg(server.process.pid, signal.SIGSTOP)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(requests.Session, "send", send_in_haste)
            store.finish(run_id, "complete", result)
            with pytest.raises(StoreError, match="MLFLOW_TRACKING_URI") as raised:
                Store().start(result.settings, "run", "too early")
    finally:
        os.killpg(server.process.pid, signal.SIGCONT)
    assert 0 < sum(waits) < 30

    record = Store(create=False).get(run_id)
    assert (record.state, record.metrics["test/return"]) == ("complete", 99)
    assert artifacts.read_result(record.folder()).policy.sha256 == result.policy.sha256
    store.log_model(run_id, result.policy)
    assert store.client.mlflow.get_run(run_id).outputs.model_outputs
    serve(store, record)

    printed = capfd.readouterr()
    assert f"{server.url}/#/experiments/" in printed.out
    assert "Results wait in" in caplog.text
    assert "s3cret" not in printed.out + printed.err + caplog.text + str(raised.value)
    assert not [p for p in folder.rglob("*") if p.is_file() and b"s3cret" in p.read_bytes()]
    assert not (folder / "mlflow.db").exists()


def test_two_users_each_get_their_own_study_of_one_name(log_in, monkeypatch):
    monkeypatch.setattr(driver, "publish", lambda *_: None)
    studies = []
    for name in ("ada", "bob", "ada"):
        log_in(name)
        studies.append(evosearch.search(*TINY, *SMALL_ENDING, name="ours", trials=1))
    ada, bob, again = (study.winner.ref for study in studies)
    assert ada == again != bob


def test_only_its_owner_deletes_a_run_and_its_files_go(log_in, server, result, cli):
    store = log_in("ada")
    kept, doomed = log_run(store, result), log_run(store, result)
    store.log_model(doomed, result.policy)
    model = store.client.get_run(doomed).outputs.model_outputs[0].model_id

    def files(name):
        return [path for path in server.folder.glob(f"**/{name}/**/*") if path.is_file()]

    log_in("bob")
    assert "another user" in cli("delete", doomed, "--yes").err
    assert all(map(files, (kept, doomed, model)))
    log_in("ada")
    assert cli("delete", doomed, "--yes").status == 0
    assert [bool(files(name)) for name in (kept, doomed, model)] == [True, False, False]
    assert [store.get(run).deleted for run in (kept, doomed)] == [False, True]
