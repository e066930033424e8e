"""The driver against episodes played one by one in TaskEnv, with torch as the policy."""

from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up_tasks import CONTINUOUS, DISCRETE, make_mlp, make_request

from evosearch.dynamics.classic import acrobot
from evosearch.dynamics.env import TaskEnv
from evosearch.policies.actions import Decoder
from evosearch.policies.normaliser import Normaliser
from evosearch.rollout.cpu.driver import CpuDriver


def run(task, mlp, requests, workers=1):
    with closing(CpuDriver(task, mlp, workers)) as driver:
        return driver.run(requests)


def in_torch(mlp, weights):
    layers = []
    for sizes in pairwise(mlp.sizes):
        activation = torch.nn.Tanh() if mlp.activation == "tanh" else torch.nn.ReLU()
        layers += [torch.nn.Linear(*sizes), activation]
    module = torch.nn.Sequential(*layers[:-1]).requires_grad_(False)
    torch.nn.utils.vector_to_parameters(torch.from_numpy(weights), module.parameters())
    return module


def one_by_one(task, mlp, request):
    env, decode, normaliser = TaskEnv(task), Decoder(task.action_space), request.normaliser
    modules = [in_torch(mlp, weights) for weights in request.weights]
    episodes, seen = [], []
    for member, seed in zip(request.members, request.seeds, strict=True):
        observation, _ = env.reset(seed=int(seed))
        rewards, ended = [], False
        while not ended:
            seen.append(observation)
            inputs = torch.from_numpy((observation - normaliser.mean) * normaliser.scale)
            action = decode(modules[member](inputs).numpy()[np.newaxis])[0]
            observation, reward, terminated, truncated, _ = env.step(action)
            rewards.append(reward)
            ended = terminated or truncated
        episodes.append(rewards)
    return list(map(sum, episodes)), list(map(len, episodes)), np.float64(seen)


def assert_plays_as_torch_does(task, mlp, episodes):
    request = make_request(task, mlp, episodes)
    (outcome,) = run(task, mlp, [request])
    returns, lengths, seen = one_by_one(task, mlp, request)
    assert outcome.lengths.tolist() == lengths
    np.testing.assert_allclose(outcome.returns, returns, rtol=1e-4, atol=1e-3)
    assert outcome.moments.count == len(seen)
    np.testing.assert_allclose(outcome.moments.total, seen.sum(0), rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(outcome.moments.squares, (seen**2).sum(0), rtol=1e-4)


@given(
    st.sampled_from([CONTINUOUS, DISCRETE]),
    st.lists(st.integers(1, 21), max_size=3),
    st.sampled_from(["tanh", "relu"]),
    st.integers(1, 40),
)
def test_any_mlp_plays_as_torch_does(task, hidden, activation, episodes):
    assert_plays_as_torch_does(task, make_mlp(task, hidden, activation), episodes)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("hidden", [[101, 99], [400, 400]])
def test_wide_networks_play_as_torch_does(hidden, activation):
    assert_plays_as_torch_does(CONTINUOUS, make_mlp(CONTINUOUS, hidden, activation), 20)


def test_a_built_in_task_plays_as_torch_does():
    task = replace(acrobot.make_task(), max_episode_steps=15)
    assert_plays_as_torch_does(task, make_mlp(task, [16]), 20)


@pytest.mark.parametrize("hidden", [[16], [101, 99]])
@pytest.mark.parametrize("task", [acrobot.make_task(), CONTINUOUS], ids=["chaotic", "split"])
def test_bits_depend_on_no_lane_worker_or_other_request(task, hidden):
    mlp = make_mlp(task, hidden)
    request, other = make_request(task, mlp, 70), make_request(task, mlp, 33, seed=1)
    (expected,) = run(task, mlp, [request])
    _, shared = run(task, mlp, [other, request], workers=3)
    assert np.array_equal(shared.returns, expected.returns)
    assert np.array_equal(shared.moments.squares, expected.moments.squares)

    def part(episodes):
        return replace(request, members=request.members[episodes], seeds=request.seeds[episodes])

    backwards, *alone = run(
        task, mlp, [part(slice(None, None, -1))] + [part([i]) for i in range(70)]
    )
    assert np.array_equal(backwards.returns[::-1], expected.returns)
    assert np.array_equal([outcome.returns[0] for outcome in alone], expected.returns)
    squares = np.sum([outcome.moments.squares for outcome in alone], axis=0)
    assert np.array_equal(squares, expected.moments.squares)


def test_a_request_sets_the_step_limit_and_may_be_empty():
    mlp = make_mlp(CONTINUOUS, [])
    request = replace(make_request(CONTINUOUS, mlp, 40), max_steps=3, measure=False)
    short, empty = run(CONTINUOUS, mlp, [request, make_request(CONTINUOUS, mlp, 0)], workers=2)
    assert set(short.lengths) == {1, 2, 3}
    assert short.moments is None
    assert len(empty.returns) == empty.moments.count == 0


@pytest.mark.parametrize("task", [CONTINUOUS, DISCRETE])
def test_nan_weights_still_give_the_actions_that_gymnasium_would_get(task):
    mlp = make_mlp(task, [4])
    request = make_request(task, mlp, 20)
    request.weights[::2] = np.nan
    (outcome,) = run(task, mlp, [request])
    np.testing.assert_allclose(outcome.returns, one_by_one(task, mlp, request)[0], atol=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        {"members": np.array([5])},
        {"members": np.array([-1])},
        {"members": np.array([0, 0])},
        {"weights": np.zeros((5, 3), np.float32)},
        {"normaliser": Normaliser.identity(2)},
    ],
)
def test_a_request_that_does_not_fit_never_reaches_the_kernel(change):
    mlp = make_mlp(CONTINUOUS, [])
    with pytest.raises(ValueError, match="do not fit"):
        run(CONTINUOUS, mlp, [replace(make_request(CONTINUOUS, mlp, 1), **change)])
