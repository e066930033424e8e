import dataclasses
import os
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from own_examples import Failing, GlobalSeeder, Sampler, settings_for

from evosearch.core.seeds import EpisodeSet, episode_seeds, reset_seed
from evosearch.envs.making import make_env
from evosearch.errors import UserError
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.policies.torch_policy import to_module
from evosearch.rollout.gymnasium.driver import GymnasiumDriver
from evosearch.rollout.request import Request

TORQUES = spaces.Box(-2, 2, (2,))
NESTED = spaces.Dict({"a": spaces.Discrete(3, start=1), "b": spaces.Tuple([TORQUES, TORQUES])})
IMAGE = spaces.Box(0, 3, (1, 5, 5), np.uint8)
TORQUE_ENV = partial(Sampler, actions=TORQUES)


def prepare(settings, episodes=19, max_steps=60):
    with closing(make_env(settings.env)) as env:
        network = build_network(settings.policy, env.observation_space, env.action_space, 3)
    generator = np.random.default_rng(0)
    weights = generator.standard_normal((7, network.size), np.float32) / 2
    normaliser = Normaliser(*generator.random((2, network.observation_size), np.float32))
    seeds = episode_seeds(0, EpisodeSet.TEST, episodes)
    members = generator.integers(7, size=episodes)
    return network, Request(weights, members, seeds, normaliser, max_steps, measure=True)


def play(settings, network, requests, workers=1):
    with closing(GymnasiumDriver(settings.env, network, workers)) as driver:
        return driver.run(requests)


def bits(outcome):
    moments = outcome.moments
    return [a.tobytes() for a in (outcome.returns, outcome.lengths, moments.total, moments.squares)]


@pytest.mark.parametrize(
    ("env", "policy", "values"),
    [
        ("CartPole-v1", "mlp", {"policy__hidden": [5, 3], "policy__activation": "relu"}),
        ("Pendulum-v1", "linear", {"env__max_episode_steps": 9}),
        (
            "Pendulum-v1",
            "mlp",
            {
                "env__max_episode_steps": 9,
                "env__wrappers": [
                    {"_target_": "gymnasium.wrappers.MaxAndSkipObservation", "skip": 2}
                ],
            },
        ),
        (partial(Sampler, NESTED, spaces.MultiDiscrete([2, 3], start=[4, 1])), "mlp", {}),
        (partial(Sampler, spaces.Box(0, 1, ()), spaces.MultiBinary(3), length=99), "mlp", {}),
        (GlobalSeeder, "mlp", {}),
        (TORQUE_ENV, "gru", {"policy__hidden": [4, 3]}),
        (partial(Sampler, IMAGE, TORQUES), "own_networks:Conv", {}),
        (TORQUE_ENV, "own_networks:Branching", {}),
        (TORQUE_ENV, "own_networks:Tied", {}),
        (TORQUE_ENV, "own_networks:Stateful", {}),
        (TORQUE_ENV, "own_networks:LearnedStart", {}),
    ],
)
def test_the_driver_equals_a_plain_loop_over_fresh_envs(env, policy, values):
    settings = settings_for(env, policy, **values)
    network, request = prepare(settings)
    returns, lengths, seen = np.zeros(19), np.zeros(19), []
    for index, (member, seed) in enumerate(zip(request.members, request.seeds, strict=True)):
        agent = to_module(network.save(request.weights[member], request.normaliser))
        game = make_env(settings.env)
        observation, _ = game.reset(seed=reset_seed(seed))
        for _ in range(request.max_steps):
            seen.append(spaces.flatten(game.observation_space, observation).astype(float))
            observation, reward, *ended, _ = game.step(agent.act(observation))
            returns[index] += reward
            lengths[index] += 1
            if any(ended):
                break
    [outcome] = play(settings, network, [request])
    np.testing.assert_array_equal(outcome.lengths, lengths)
    np.testing.assert_allclose(outcome.returns, returns, atol=1e-3)
    assert outcome.moments.count == len(seen)
    np.testing.assert_allclose(outcome.moments.total, np.sum(seen, 0), atol=1e-3)
    np.testing.assert_allclose(outcome.moments.squares, np.square(seen).sum(0), rtol=1e-4)


@pytest.mark.parametrize(
    ("policy", "batched"),
    [
        ("gru", True),
        ("own_networks:Tied", True),
        ("own_networks:LearnedStart", True),
        ("own_networks:Branching", False),
    ],
)
def test_modules_are_batched_where_torch_can(policy, batched):
    assert (prepare(settings_for(Sampler, policy))[0].batch_limit() > 1) == batched


@pytest.mark.parametrize(("env", "policy"), [("Pendulum-v1", "mlp"), (TORQUE_ENV, "gru")])
def test_bits_depend_on_neither_workers_nor_other_requests(env, policy):
    settings = settings_for(env, policy)
    network, request = prepare(settings, episodes=70)
    other = dataclasses.replace(request, members=request.members[:3], seeds=request.seeds[:3] + 1)
    [alone] = play(settings, network, [request])
    _, first, again = play(settings, network, [other, request, request], workers=2)
    assert bits(alone) == bits(first) == bits(again)


def test_a_walkers_episode_does_not_depend_on_what_its_env_played_before():
    pytest.importorskip("Box2D")
    settings = settings_for("BipedalWalker-v3")
    network, request = prepare(settings, episodes=16, max_steps=120)
    first, second = play(settings, network, [request, request])
    assert bits(first) == bits(second)


def test_a_network_full_of_nan_still_acts_legally():
    settings = settings_for(TORQUE_ENV)
    network, request = prepare(settings)
    request.weights[:] = np.nan
    assert not play(settings, network, [request])[0].returns.any()


def test_an_env_registered_in_this_process_alone_plays_in_workers_and_is_closed(tmp_path):
    class Local(Sampler):
        def close(self):
            (tmp_path / str(os.getpid())).touch()

    gymnasium.register("OnlyHere-v0", Local)
    settings = settings_for("OnlyHere-v0")
    network, request = prepare(settings)
    assert play(settings, network, [request], workers=2)[0].lengths.min() >= 2
    assert {path.name for path in tmp_path.iterdir()} - {str(os.getpid())}


@pytest.mark.parametrize(
    ("how", "workers", "kind", "message"),
    [
        ("raise", 2, KeyError, "pump"),
        ("awkward", 2, RuntimeError, "AwkwardError: valve 3 burst at 9.5"),
        ("exit", 1, RuntimeError, r"called exit\(0\)"),
        ("die", 2, RuntimeError, "(?s)worker process died.*SIGKILL"),
    ],
)
def test_a_failing_env_says_why(how, workers, kind, message):
    settings = settings_for(Failing, env__kwargs={"how": how})
    network, request = prepare(settings)
    with pytest.raises(kind, match=message) as raised:
        play(settings, network, [request], workers)
    if how in ("raise", "awkward"):
        assert "own_examples.py" in str(raised.value.__cause__)


def test_a_factory_that_cannot_travel_names_the_fix():
    lock = threading.Lock()
    settings = settings_for(lambda: Sampler(length=3 + lock.locked()))
    network, request = prepare(settings)
    with pytest.raises(UserError, match="workers=1"):
        play(settings, network, [request], workers=2)


def test_workers_die_with_a_parent_that_is_killed(tmp_path):
    code = (
        "import os, time\n"
        "from loky import ProcessPoolExecutor\n"
        "from evosearch.core.processes import become_worker\n"
        "pool = ProcessPoolExecutor(1, initializer=become_worker, initargs=(os.getpid(),))\n"
        "print(pool.submit(os.getpid).result(), flush=True)\n"
        "pool.submit(time.sleep, 100).result()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        assert worker.is_running()
        parent.kill()
        parent.communicate(timeout=30)  # returns once no process holds the pipe open
