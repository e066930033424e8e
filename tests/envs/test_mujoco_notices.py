"""MuJoCo's notices, with a stand-in for MuJoCo and with the real one."""

import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

from evosearch.config.compose import compose
from evosearch.envs import mujoco_notices
from evosearch.envs.making import make_env

STAND_IN = """
handlers = [None]
set_mju_user_warning = handlers.append

def get_mju_user_warning():
    return handlers[-1]

import mujoco.models
"""


@pytest.fixture
def make(folder, monkeypatch):
    """Makes an env whose factory is the first to import MuJoCo."""
    Path("mujoco").mkdir()
    Path("mujoco/__init__.py").write_text(STAND_IN)
    Path("mujoco/models.py").touch()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "mujoco", raising=False)
    monkeypatch.setattr(mujoco_notices, "_listener", mujoco_notices._Listener())

    def factory():
        import mujoco

        mujoco.handlers[-1]("an old attribute")
        return gymnasium.make("CartPole-v1")

    yield lambda: make_env(compose("env.factory=a:b").env.replace({"factory": factory}))
    del sys.modules["mujoco"], sys.modules["mujoco.models"]


@pytest.mark.parametrize("is_worker", [False, True])
def test_each_kind_of_notice_is_shown_once(make, caplog, is_worker):
    if is_worker:
        mujoco_notices.leave_to_parent()
    for time in (0.1, 12.5):
        make()
        sys.modules["mujoco"].handlers[-1](f"unstable at {time}")
    expected = ["MuJoCo: an old attribute", "MuJoCo: unstable at 0.1"]
    assert caplog.messages == expected[is_worker:]


def test_mujoco_itself_repeats_nothing_and_writes_no_log(folder):
    pytest.importorskip("mujoco")
    script = """
import gymnasium
from evosearch.config.compose import compose
from evosearch.envs.making import make_env

factory = {"factory": lambda: gymnasium.make("HalfCheetah-v5")}
for _ in range(3):
    env = make_env(compose("env.factory=a:b").env.replace(factory)).unwrapped
    env.data.qvel[:] = float("nan")
    env.step(env.action_space.sample())
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    notices = ran.stderr.splitlines()
    assert any("unstable" in notice for notice in notices)
    assert len(notices) == len(set(notices))
    assert not Path("MUJOCO_LOG.TXT").exists()
