"""`backend=cuda` as a user meets it."""

import json
import os
import subprocess
import sys

import pytest

from evosearch.config.compose import compose
from evosearch.errors import UserError
from evosearch.provenance import versions
from evosearch.rollout.cuda.device import find_device
from evosearch.training import experiment

TINY = "env=cartpole", "budget.generations=2", "validation.episodes=4", "test.episodes=2"
HARDWARE = """
from evosearch.rollout.backend import require_hardware
require_hardware("compiled")
require_hardware("cuda")
"""


def test_a_training_runs_and_repeats():
    settings = compose(*TINY, "backend=cuda", "de.population_size=8", "nes.population_size=8")
    first, second = (experiment.run(settings, test=False) for _ in range(2))
    assert first.backend == "cuda"
    assert first.policy.weights.any()
    assert first.policy.weights.tobytes() == second.policy.weights.tobytes()


def test_settings_are_checked_without_a_gpu(monkeypatch):
    assert experiment.check(compose(*TINY)) == "compiled"
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
    assert experiment.check(compose(*TINY, "backend=cuda")) == "cuda"


@pytest.mark.parametrize(
    ("override", "cause"),
    [("env.id=FrozenLake-v1", "has no compiled task"), ("policy=gru", "policy=gru cannot")],
)
def test_what_cannot_be_compiled_is_refused(override, cause):
    with pytest.raises(UserError, match=f"backend=cuda: .*{cause}"):
        experiment.check(compose(*TINY, "backend=cuda", override))


@pytest.mark.parametrize(
    ("first", "message"),
    [
        ("", "backend=cuda found no NVIDIA GPU"),
        (
            "import sys; sys.modules['cuda.bindings'] = None",
            "backend=cuda needs evosearch's cuda extra",
        ),
    ],
)
def test_a_missing_gpu_or_extra_is_a_clear_error(first, message):
    pytest.importorskip("cuda.bindings")
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": "0"}
    command = [sys.executable, "-c", first + HARDWARE]
    done = subprocess.run(command, env=hidden, capture_output=True, text=True)
    assert f"MachineError: {message}" in done.stderr.splitlines()[-1]


def test_another_gpu_is_named_as_a_difference(tmp_path):
    settings = compose(*TINY, "backend=cuda")
    versions.write(settings, tmp_path)
    assert versions.differences(tmp_path, settings) == []
    recorded = json.loads((tmp_path / versions.VERSIONS).read_text())
    recorded["cuda"]["GPU"] = "NVIDIA A100"
    (tmp_path / versions.VERSIONS).write_text(json.dumps(recorded))
    name = find_device().describe()["GPU"]
    assert versions.differences(tmp_path, settings) == [f"GPU: NVIDIA A100 then, {name} now"]
