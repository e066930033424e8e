import os
import signal
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from small_runs import TRAIN, WALK

from evosearch.config.compose import compose
from evosearch.runs.plain import plain_run
from evosearch.tracking import artifacts
from evosearch.training import experiment


@pytest.fixture(autouse=True)
def _ctrl_c_interrupts():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def weights(store, ref):
    return store.get(ref).tags["evosearch.weights_sha256"]


def interrupt(cli, monkeypatch, name="SIGINT"):
    with monkeypatch.context() as patch:
        patch.setenv("WALK_TRAP", name)
        return cli(*TRAIN)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupted_run_resumes_in_its_own_record(cli, store, monkeypatch, name):
    stopped = interrupt(cli, monkeypatch, name)
    assert stopped.status == 128 + signal.Signals[name]
    assert "same command resumes" in stopped.err
    assert "Traceback" not in stopped.err
    (killed,) = store.find()
    assert killed.state == "killed"

    assert cli(*TRAIN).ref == killed.run_id
    resumed_steps = sys.modules["walk"].steps_taken
    unbroken = cli(*TRAIN).ref
    assert unbroken != killed.run_id
    assert weights(store, unbroken) == weights(store, killed.run_id)
    assert resumed_steps < sys.modules["walk"].steps_taken - 100
    assert not [path for path in (store.files / "unfinished").iterdir() if path.is_dir()]


def test_a_run_whose_process_died_is_marked_and_resumes(cli, store):
    command = [sys.executable, "-m", "evosearch", *TRAIN]
    died = subprocess.run(command, env=os.environ | {"WALK_TRAP": "SIGKILL"}, check=False)
    assert died.returncode == -signal.SIGKILL
    (dead,) = store.find(state="running")
    assert cli(*TRAIN, "seed=1").ref != dead.run_id
    assert store.get(dead.run_id).state == "killed"
    assert cli(*TRAIN).ref == dead.run_id


def test_an_edited_env_starts_anew(cli, store, folder, monkeypatch):
    interrupt(cli, monkeypatch)
    (folder / "walk.py").write_text(WALK.replace("GOAL = 1.0", "GOAL = -1.0"))
    cli(*TRAIN)
    assert [run.state for run in store.find()] == ["killed", "complete"]


def test_a_live_twin_is_left_alone(store):
    settings, seen = compose(*TRAIN), []

    def start_twin(_):
        if not seen:
            plain_run(store, settings)
            seen.extend(run.state for run in store.find())

    plain_run(store, settings, on_progress=start_twin)
    assert seen == ["running", "complete"]
    assert len(store.find(state="complete")) == 2


def test_a_warm_start_pins_its_origin_even_if_stopped_as_its_run_is_made(cli, store, monkeypatch):
    origin = cli(*TRAIN).ref
    command = (*TRAIN, "seed=1", f"init={origin[:8]}")
    with monkeypatch.context() as patch:
        patch.setattr(artifacts, "write_inputs", Mock(side_effect=KeyboardInterrupt))
        assert cli(*command).status == 128 + signal.SIGINT
    warm = store.get(cli(*command).ref)
    first = artifacts.read_result(store.get(origin).folder()).policy
    assert warm.params["init"] == origin
    assert artifacts.read_start(warm.folder()).sha256 == first.sha256
    expected = experiment.run(compose(*TRAIN, "seed=1"), start=first).policy
    assert np.array_equal(artifacts.read_result(warm.folder()).policy.weights, expected.weights)
    assert expected.sha256 != experiment.run(compose(*TRAIN, "seed=1")).policy.sha256

    misfit = cli(*TRAIN, f"init={origin}", "policy=linear")
    assert (misfit.status, len(store.find())) == (2, 2)
    assert f"init={origin}: The saved policy" in misfit.err


def test_a_run_whose_output_pipe_closes_can_be_resumed(cli, store):
    """As when the `tee` of `2>&1 | tee log` dies."""
    command = [sys.executable, "-m", "evosearch", *TRAIN]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        process.stdout.close()
    (stopped,) = store.find()
    assert stopped.state == "killed"
    assert cli(*TRAIN).ref == stopped.run_id
