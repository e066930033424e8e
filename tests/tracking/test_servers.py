"""`evosearch ui`, and a real tracking server. Both on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import Request, urlopen

import pytest
from servers import answers, mlflow_server
from stored_results import empty_store, log_run, make_result

from evosearch.cli import reading
from evosearch.errors import UserError
from evosearch.runs import refs
from evosearch.tracking import artifacts, ui
from evosearch.tracking.errors import StoreError
from evosearch.tracking.store import Store
from evosearch.tracking.views import save_views


@contextmanager
def running(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def log_study(store, name):
    parent = store.start(make_result().settings, "study", name, study=name)
    for level, state in [(10, "complete"), (90, "pruned"), (30, "complete")]:
        result = make_result(level, changes={"l2_decay": level / 100})
        log_run(store, result, "trial", f"{name} {level}", state, parent=parent, study=name)
    log_run(store, result, "winner", parent=parent, study=name)
    return parent


def view_of(store, link):
    """The settings that the UI loads for a link, and the runs that it then lists."""
    page = urlsplit(urlsplit(link).fragment)
    experiment = store.client.mlflow.get_experiment(page.path.split("/")[2])
    (key,) = parse_qs(page.query)["viewStateShareKey"]
    view = json.loads(experiment.tags[f"mlflow.sharedViewState.{key}"])
    runs = store.client.mlflow.search_runs(
        [experiment.experiment_id], view["searchFilter"], order_by=[f"{view['orderByKey']} DESC"]
    )
    return view, [run.info.run_name for run in runs]


def test_the_link_lists_the_trials_of_the_newest_study_or_of_the_ref(store):
    with pytest.raises(UserError, match="no runs"):
        reading.ui(None, None)
    plain = log_run(store, make_result(), name="plain")
    assert refs.subject(store, None).run_id == plain
    first = log_study(store, "it's")
    log_study(store, "new")
    log_run(store, make_result(500), name="better")

    def listed(ref):
        return view_of(store, next(save_views(store, refs.subject(store, ref)))[1])

    assert listed(None)[1] == ["new 30", "new 10", "new 90"]
    assert listed(plain)[1] == ["better", "plain"]
    for ref in ("it's", store.find(parent=first)[0].run_id):
        view, names = listed(ref)
        assert names == ["it's 30", "it's 10", "it's 90"]
        assert [c for c in view["selectedColumns"] if "params" in c] == ["params.`l2_decay`"]


def test_the_ui_avoids_a_busy_port_answers_at_once_and_dies_with_its_command(store):
    log_study(store, "night")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        taken = busy.getsockname()[1]
        program = f"from evosearch.cli.reading import ui; ui(None, {taken})"
        with running("-c", program, stdout=subprocess.PIPE) as command:
            link = urlsplit(next(line for line in command.stdout if "http" in line).strip())
            assert link.hostname == "127.0.0.1"
            assert link.port != taken
            query = f"path=config.yaml&run_uuid={refs.resolve_in(store, 'night').run_id}"
            with urlopen(f"http://{link.netloc}/get-artifact?{query}") as response:
                assert b"CartPole-v1" in response.read()
            with pytest.raises(HTTPError, match="404"):
                urlopen(f"http://{link.netloc}/ajax-api/3.0/mlflow/assistant/config")
            with pytest.raises(HTTPError, match="403"):
                urlopen(Request(f"http://{link.netloc}/", headers={"Host": "other.invalid"}))
            command.kill()
            command.wait()
            assert not answers(link.port)
    with ui.listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_a_tracking_server_that_falls_silent_loses_no_result(tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.chdir(tmp_path)
    with mlflow_server(empty_store(tmp_path / "server").folder) as mlflow:
        server, port = mlflow.process, mlflow.port
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ada:s3cret@127.0.0.1:{port}")
        store, result = Store(), make_result()
        parent = store.start(result.settings, "study", "it's", study="it's")
        run_id = store.start(result.settings, "winner", "winner", parent=parent, study="it's")

        os.killpg(server.pid, signal.SIGSTOP)
        with monkeypatch.context() as patch:
            patch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
            store.finish(run_id, "complete", result)
            with pytest.raises(StoreError, match="MLFLOW_TRACKING_URI") as raised:
                store.start(result.settings, "run", "too early")
        os.killpg(server.pid, signal.SIGCONT)

        record = refs.resolve_in(Store(create=False), "it's")
        assert (record.run_id, record.metrics["test/return"]) == (run_id, 99)
        assert artifacts.read_result(record.folder()).policy.sha256 == result.policy.sha256
        store.log_model(run_id, result.policy)
        assert store.client.mlflow.get_run(run_id).outputs.model_outputs
        reading.ui(run_id[:8], None)

    printed = capfd.readouterr()
    assert f"http://127.0.0.1:{port}/#/experiments/" in printed.out
    assert "Results wait in" in caplog.text
    assert "s3cret" not in printed.out + printed.err + caplog.text + str(raised.value)
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"s3cret" in p.read_bytes()]
    assert not (tmp_path / "mlflow.db").exists()
