"""Results made without training, for tests of what stores and shows them."""

import dataclasses
from functools import cache

import gymnasium
import numpy as np

from evosearch.config.compose import compose
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.results.training import Point, Repeat, Result
from evosearch.tracking.store import Store


@cache
def cartpole_settings():
    return compose("env=cartpole", "repeats=2")


def random_policy(settings, observation_space, action_space, seed=0):
    network = build_network(settings.policy, observation_space, action_space, seed)
    draw = np.random.default_rng(seed)
    mean, scale = draw.normal(size=(2, network.observation_size)).astype(np.float32)
    return network.save(draw.normal(size=network.size), Normaliser(mean, scale))


def make_result(level=100.0, *, changes=None, generations=10, tested=True):
    """Repeat i climbs in a line to `level + 10 i`, and chose a policy 5 below that."""
    settings = cartpole_settings().replace(changes or {})
    repeats = []
    for i in range(2):
        top = level + 10 * i
        curve = tuple(
            Point(g, 100 * g, "de", 2 * top * g / generations, top * g / generations, top)
            for g in range(1, generations + 1)
        )
        repeats.append(Repeat(i, curve, 100 * generations, 0.5, top - 5))
    if tested:
        repeats = [dataclasses.replace(r, test_return=r.validation_return - 1) for r in repeats]
    env = gymnasium.make("CartPole-v1")
    policy = random_policy(settings, env.observation_space, env.action_space)
    return Result(settings, "compiled", tuple(repeats), policy, reproducible=True)


def log_run(store, result, role="run", name="a run", state="complete", **links):
    run_id = store.start(result.settings, role, name, **links)
    metrics = {"objective": result.validation_return} if role == "trial" else {}
    store.finish(run_id, state, result, metrics=metrics)
    return run_id


def empty_store(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return Store(folder)
