import os
import subprocess
import sys
from collections import namedtuple
from enum import IntEnum
from types import ModuleType

import numba
import numpy as np
import pytest
from numba.core import event

from evosearch.dynamics.maths import jit
from evosearch.jit import cache
from evosearch.jit.cache import compile_cached, fingerprint

PRICES = """
from evosearch.dynamics.maths import jit

@jit
def price():
    return {}
"""
PLAY = """
from dataclasses import replace

import numpy as np
from numba.core import event

import prices
from evosearch.dynamics.classic import cartpole
from evosearch.policies.mlp import Mlp
from evosearch.policies.normaliser import Normaliser
from evosearch.rollout.cpu.driver import CpuDriver
from evosearch.rollout.request import Request
from evosearch.settings.run import PolicySettings

def step(state, action, draws, parameters):
    return prices.price(), True

task = replace(cartpole.make_task(), step=step)
mlp = Mlp(PolicySettings(name="linear"), task.observation_space, task.action_space)
one = np.zeros(1, int)
request = Request(np.zeros((1, mlp.size)), one, one, Normaliser.identity(4), 5)
with event.install_recorder("numba:compile") as compilations:
    (outcome,) = CpuDriver(task, mlp, 1).run([request])
print(outcome.returns[0], "compiled" if compilations.buffer else "loaded")
"""


def test_processes_share_one_compilation_until_the_task_is_edited(tmp_path):
    variables = os.environ | {"EVOSEARCH_CACHE": "a cache", "PYTHONDONTWRITEBYTECODE": "1"}
    (tmp_path / "play.py").write_text(PLAY)

    def play_at_once(count):
        options = {"cwd": tmp_path, "env": variables, "stdout": subprocess.PIPE, "text": True}
        processes = [subprocess.Popen([sys.executable, "play.py"], **options) for _ in range(count)]
        return sorted(process.communicate()[0].strip() for process in processes)

    (tmp_path / "prices.py").write_text(PRICES.format(1.0))
    assert play_at_once(2) == ["1.0 compiled", "1.0 loaded"]
    (tmp_path / "prices.py").write_text(PRICES.format(2.0))
    assert play_at_once(1) == ["2.0 compiled"]
    assert len(list((tmp_path / "a cache").iterdir())) == 2


def abs_of(x):
    return abs(x)


def reading(value):
    constants = ModuleType("constants")
    constants.value = value
    inner = jit(lambda: constants.value)
    return lambda: inner()


def test_the_hash_sees_every_constant_that_would_be_frozen():
    long, edited = np.zeros(5000), np.zeros(5000)
    edited[2500] = 1
    values = [1, 1.0, np.float32(1), (1,), (1, 2), long, edited, np.sin, np.cos, jit(lambda: 1)]
    values += [IntEnum("Gear", names) for names in ("LOW HIGH", "HIGH LOW")]
    values += [namedtuple("Point", fields)(1, 2) for fields in ("x y", "y x")]
    values += [np.zeros(2, np.int32), np.zeros(2, np.float32), numba.njit(fastmath=True)(abs_of)]
    values += [numba.njit(abs_of)]
    digests = [fingerprint(reading(value)) for value in values]
    assert len(set(digests)) == len(values)
    assert digests == [fingerprint(reading(value)) for value in values]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("EVOSEARCH_CACHE", str(tmp_path / "file"))
    assert compile_cached(lambda: 7)() == 7
    assert "Set EVOSEARCH_CACHE" in caplog.text


def test_a_constant_changed_after_compiling_is_not_served_stale(tmp_path, monkeypatch):
    monkeypatch.setenv("EVOSEARCH_CACHE", str(tmp_path))
    notebook = {"__name__": "notebook", "PRICE": 1}
    price = jit(eval("lambda: PRICE", notebook))
    assert compile_cached(lambda: price())() == 1
    notebook["PRICE"] = 2
    assert compile_cached(lambda: price())() == 2


@pytest.mark.parametrize("damage", [lambda b: b[:-500], lambda b: b"", lambda b: b[:-9] + b"x" * 9])
def test_damaged_code_is_compiled_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("EVOSEARCH_CACHE", str(tmp_path))

    def compilations():
        monkeypatch.setattr(cache, "_loaded", {})
        with event.install_recorder("numba:compile") as recorder:
            assert compile_cached(lambda: 42)() == 42
        return len(recorder.buffer)

    assert compilations()
    (path,) = tmp_path.glob("*/content")
    path.write_bytes(damage(path.read_bytes()))
    assert compilations()
    assert not compilations()
