"""The CUDA driver against the CPU's: in Numba's simulator, or see tested_backend.py."""

from contextlib import closing
from dataclasses import replace

import lander_policies
import numpy as np
import pytest
import tested_backend
from made_up_tasks import CONTINUOUS, DISCRETE, FREE, make_mlp, make_request

from evosearch.dynamics.env import TaskEnv
from evosearch.dynamics.registry import builtin_task
from evosearch.errors import UserError
from evosearch.policies.normaliser import Normaliser
from evosearch.rollout.cpu.driver import CpuDriver
from evosearch.rollout.cuda.device import find_device
from evosearch.rollout.cuda.driver import CudaDriver
from evosearch.rollout.request import Request


def on_both(task, mlp, request):
    with closing(CpuDriver(task, mlp, 1)) as cpu, closing(CudaDriver(task, mlp)) as cuda:
        return cuda.run([request])[0], cpu.run([request])[0]


def assert_alike(task, mlp, request):
    """A GPU may round a few operations differently, so episodes here are short."""
    ours, expected = on_both(task, mlp, request)
    assert ours.lengths.tolist() == expected.lengths.tolist()
    np.testing.assert_allclose(ours.returns, expected.returns, rtol=1e-4, atol=1e-4)
    assert ours.moments.count == expected.moments.count
    np.testing.assert_allclose(ours.moments.total, expected.moments.total, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(ours.moments.squares, expected.moments.squares, rtol=1e-4)


def bits(outcome):
    moments = outcome.moments and (outcome.moments.total, outcome.moments.squares)
    return [part.tobytes() for part in (outcome.returns, outcome.lengths, *(moments or ()))]


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        ("CartPole-v1", {}),
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("MountainCar-v0", {"goal_velocity": 0.02}),
        ("MountainCarContinuous-v0", {}),
        ("Pendulum-v1", {"g": 3}),
        ("Acrobot-v1", {}),
    ],
)
def test_classic_control_plays_as_on_the_cpu(env_id, kwargs):
    task = builtin_task(env_id, kwargs)
    mlp = make_mlp(task, [16])
    assert_alike(task, mlp, replace(make_request(task, mlp, 40), max_steps=30))


@pytest.mark.parametrize("variant", lander_policies.VARIANTS)
def test_landers_land_and_crash_as_on_the_cpu(variant):
    task = builtin_task("LunarLander-v3", lander_policies.VARIANTS[variant])
    mlp = make_mlp(task, [16])
    ((pilot, normaliser),) = lander_policies.load(variant, "trained")
    weights, members = np.stack([pilot, 0 * pilot]), np.repeat([0, 1], 32)
    request = Request(weights, members, np.arange(64), normaliser, 1000)
    ours, expected = on_both(task, mlp, request)
    assert np.median(ours.returns[:32]) > 200 > 0 > np.median(ours.returns[32:])
    for gaps in np.abs(ours.returns - expected.returns).reshape(2, 32):
        assert np.median(gaps) < 0.1
    assert_alike(task, mlp, replace(request, max_steps=20, measure=True))


@pytest.mark.parametrize("env_id", ["BipedalWalker-v3", "BipedalWalkerHardcore-v3"])
def test_walkers_stumble_as_on_the_cpu(env_id):
    """By medians, since walking magnifies a difference in the last bit."""
    task = builtin_task(env_id, {})
    mlp = make_mlp(task, [])
    ours, expected = on_both(task, mlp, replace(make_request(task, mlp, 40), max_steps=80))
    assert (expected.lengths < 80).any()
    assert np.mean(ours.lengths == expected.lengths) > 0.8
    assert np.median(np.abs(ours.returns - expected.returns)) < 0.01


@pytest.mark.parametrize(
    ("task", "hidden", "activation"),
    [
        (CONTINUOUS, [], "tanh"),
        (DISCRETE, [7, 5], "relu"),
        (CONTINUOUS, [101, 99], "tanh"),
        (DISCRETE, [1501], "tanh"),
        (FREE, [], "tanh"),
    ],
    ids=["linear", "deep float64", "weights in place", "too wide for the stack", "libm and arrays"],
)
def test_own_tasks_and_any_network_play_as_on_the_cpu(task, hidden, activation):
    mlp = make_mlp(task, hidden, activation)
    request = make_request(task, mlp, 40)
    request.weights[0] = np.nan
    assert_alike(task, mlp, request)


@pytest.mark.parametrize("launch_bytes", [1 << 28, 3000, 1], ids=["merged", "cut", "one by one"])
def test_bits_do_not_depend_on_what_shares_a_launch(launch_bytes, monkeypatch):
    mlp = make_mlp(CONTINUOUS, [])
    requests = [
        replace(make_request(CONTINUOUS, mlp, count, seed), max_steps=3 + seed, measure=seed != 2)
        for seed, count in enumerate([0, 45, 7, 0, 1, 33])
    ]
    alone = [CudaDriver(CONTINUOUS, mlp).run([request])[0] for request in requests]
    assert [outcome.lengths.max() for outcome in alone[1:3]] == [4, 5]
    assert alone[2].moments is None

    device, reserved = find_device(), []
    reserve = device.reserve
    monkeypatch.setattr(device, "launch_bytes", lambda: launch_bytes)
    monkeypatch.setattr(device, "reserve", lambda size: reserved.append(size) or reserve(size))
    together = CudaDriver(CONTINUOUS, mlp).run(requests)
    assert list(map(bits, together)) == list(map(bits, alone))
    if launch_bytes == 3000:
        assert max(reserved) <= launch_bytes
    else:
        assert len(reserved) == (86 if launch_bytes == 1 else 1)
    assert CudaDriver(CONTINUOUS, mlp).run([]) == []


def test_an_index_out_of_range_names_its_vector():
    task = replace(CONTINUOUS, step_draws=4)
    mlp = make_mlp(task, [])
    with pytest.raises(UserError, match="indexed step's draws out of range: its length is 4"):
        CudaDriver(task, mlp).run([make_request(task, mlp, 3)])


def test_an_exception_in_a_task_is_reported():
    task = replace(FREE, parameters=(-1,))
    mlp = make_mlp(task, [])
    with pytest.raises(UserError, match="raised an exception"):
        CudaDriver(task, mlp).run([make_request(task, mlp, 3)])


def test_a_task_that_does_not_compile_is_explained():
    task = replace(CONTINUOUS, step=lambda state, action, draws, parameters: state[0])
    with pytest.raises(UserError, match=r"must return \(reward, terminated\)"):
        CudaDriver(task, make_mlp(task, []))


@pytest.mark.parametrize(
    "change",
    [
        {"members": np.array([5])},
        {"members": np.array([-1])},
        {"normaliser": Normaliser.identity(2)},
    ],
)
def test_a_request_that_does_not_fit_never_reaches_the_device(change):
    mlp = make_mlp(CONTINUOUS, [])
    with pytest.raises(ValueError, match="do not fit"):
        CudaDriver(CONTINUOUS, mlp).run([replace(make_request(CONTINUOUS, mlp, 1), **change)])


def test_the_fidelity_tests_can_step_a_task_on_the_device():
    task = builtin_task("Pendulum-v1", {})
    there, here = tested_backend.DeviceEnv(task), TaskEnv(task)
    np.testing.assert_allclose(there.reset(seed=3)[0], here.reset(seed=3)[0], atol=1e-5)
    np.testing.assert_allclose(there.step([1.5])[0], here.step([1.5])[0], atol=1e-5)

    states, vectors = np.ones((2, 4), np.float32), map(np.float32, ([1.5], [], [10]))
    action, draws, gravity = vectors
    reward, _ = tested_backend.on_device(task).step(states[0], action, draws, gravity)
    assert reward == pytest.approx(task.step(states[1], action, draws, gravity)[0])
    np.testing.assert_allclose(states[0], states[1], atol=1e-5)
