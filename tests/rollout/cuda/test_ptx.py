"""The code that a real GPU is given. Making it needs no GPU."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest
from made_up_tasks import CONTINUOUS, DISCRETE, FREE, MASKED, make_mlp
from numba.core import event

from evosearch.dynamics.lanes import Lanes
from evosearch.dynamics.registry import builtin_task
from evosearch.errors import UserError
from evosearch.rollout.cuda import maths, ptx
from evosearch.rollout.cuda.kernel import build_kernel
from evosearch.rollout.cuda.ptx import ptx_of

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's tools are for Linux")


def ptx_for(task, hidden=(16,)):
    sizes = make_mlp(task, list(hidden)).sizes
    return ptx_of(build_kernel(Lanes(task, one_lane=True), sizes, False)[0])


def assemble(ptx, folder):
    """What NVIDIA's assembler says of the code, for an H100."""
    from cuda.pathfinder import find_nvidia_binary_utility  # macOS has none

    (folder / "kernel.ptx").write_text(ptx)
    command = [find_nvidia_binary_utility("ptxas"), "-v", "-arch=sm_90", "kernel.ptx"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@on_linux
@pytest.mark.parametrize("env_id", ["Pendulum-v1", "Acrobot-v1", "LunarLander-v3"])
def test_built_in_tasks_compile_in_float32(env_id, tmp_path):
    task = builtin_task(env_id, {})
    ptx = ptx_for(task)
    # The return's sum, and for each observation a square and two sums.
    doubles = re.findall(r"\b(?:add|sub|mul|fma|div|sqrt)\.\S*f64", ptx)
    assert len(doubles) == 1 + 3 * task.observation_space.shape[0]
    assert not re.search(r"\.approx|\.ftz|div\.full", ptx)
    assert (".local" in ptx) == (env_id == "LunarLander-v3")
    assert "registers" in assemble(ptx, tmp_path)


@on_linux
def test_the_walker_compiles(tmp_path):
    ptx = ptx_for(builtin_task("BipedalWalker-v3", {}))
    assert not re.search(r"\.extern|\.approx|\.ftz|div\.full|copysign\.f64", ptx)
    assert "registers" in assemble(ptx, tmp_path)


@on_linux
def test_a_network_too_wide_for_the_stack_compiles(tmp_path):
    assert " 0 bytes stack frame" in assemble(ptx_for(DISCRETE, [1501]), tmp_path)


@on_linux
def test_libm_and_long_arrays_are_compiled_in(tmp_path):
    ptx = ptx_for(FREE, [])
    assert ".extern" not in ptx
    assert re.search(r"\[1120000\] = \{", ptx)
    assert "registers" in assemble(ptx, tmp_path)


@on_linux
def test_masks_and_metrics_are_compiled_in(tmp_path):
    assert "registers" in assemble(ptx_for(MASKED, []), tmp_path)


def prints(state, action, draws, parameters):
    print(state[0])
    return 0.0, False


def test_a_task_that_prints_is_refused():
    with pytest.raises(UserError, match="cannot print"):
        ptx_for(replace(CONTINUOUS, step=prints), [])


def test_code_is_compiled_once_for_each_network():
    first = ptx_for(builtin_task("Pendulum-v1", {}))
    with event.install_recorder("numba:run_pass") as passes:
        assert ptx_for(builtin_task("Pendulum-v1", {"g": 3})) == first
    assert not passes.buffer
    assert ptx_for(builtin_task("Pendulum-v1", {}), []) != first


def test_another_libdevice_gives_other_code(tmp_path, monkeypatch):
    monkeypatch.setenv("EVOSEARCH_CACHE", str(tmp_path))
    monkeypatch.setattr(maths, "find_libdevice", lambda: tmp_path / "libdevice")
    monkeypatch.setattr(ptx, "_compile", lambda _, libdevice: libdevice.read_text())
    for version in ("old", "new"):
        (tmp_path / "libdevice").write_text(version)
        assert ptx_of(prints) == version
