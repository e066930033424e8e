"""A compiled task with a mask, metrics, a Dict observation and several choices, on both drivers."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import tested_backend
from gymnasium.spaces import flatten
from made_up_tasks import MASKED, make_mlp, make_request

from evosearch.dynamics.env import TaskEnv
from evosearch.errors import UserError
from evosearch.rollout.cpu.driver import CpuDriver
from evosearch.rollout.cuda.driver import CudaDriver

LINEAR = make_mlp(MASKED, [])


@pytest.fixture(params=["cpu", "cuda"])
def play(request, monkeypatch):
    if not tested_backend.IS_CUDA:
        monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")

    def run(task, asked):
        on_cpu = request.param == "cpu"
        with closing(CpuDriver(task, LINEAR, 1) if on_cpu else CudaDriver(task, LINEAR)) as driver:
            return driver.run([asked])[0]

    return run


def by_hand(env, weights, normaliser, seed):
    matrix, bias = weights[:-5].reshape(5, -1), weights[-5:]
    (observation, info), total, ended, seen = env.reset(seed=seed), 0.0, False, 0
    while not ended:
        assert observation["band"] == int(observation["place"][1])
        flat = flatten(env.observation_space, observation)
        scores = np.nan_to_num(matrix @ ((flat - normaliser.mean) * normaliser.scale) + bias)
        first, second = (
            max((i for i in group if info["action_mask"][i]), key=scores.__getitem__)
            for group in (range(3), range(3, 5))
        )
        observation, reward, terminated, truncated, info = env.step([first - 1, second + 1])
        total, ended, seen = total + reward, terminated or truncated, seen + flat
    return total, info["x"], info["jumps"], seen


def test_a_driver_plays_the_best_legal_choices_and_reports_metrics(play):
    request = replace(make_request(MASKED, LINEAR, 40), metrics=("x", "jumps"))
    request.weights[0] = np.nan
    env = TaskEnv(MASKED)
    episodes = zip(request.weights[request.members], request.seeds.tolist(), strict=True)
    played = [by_hand(env, weights, request.normaliser, seed) for weights, seed in episodes]
    returns, xs, jumps, seen = map(np.array, zip(*played, strict=True))
    for asked in (replace(request, measure=False), request):
        outcome = play(MASKED, asked)
        np.testing.assert_allclose(outcome.returns, returns, rtol=1e-5)
        assert {name: list(values) for name, values in outcome.metrics.items()} == {
            "x": list(xs),
            "jumps": list(jumps),
        }
    np.testing.assert_allclose(outcome.moments.total, seen.sum(0), rtol=1e-5)


def test_a_step_with_no_legal_action_is_an_error(play):
    with pytest.raises(UserError, match="mask leaves no legal action"):
        play(replace(MASKED, parameters=(-1,)), make_request(MASKED, LINEAR, 3))
