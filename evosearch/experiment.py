"""The one `run` behind a plain run, a trial, a finalist and a reproduction."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from evosearch.arrays import Doubles, Floats
from evosearch.environments import describe
from evosearch.policies.network import Network, build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.policies.saved import SavedPolicy
from evosearch.results import Point, Progress, Repeat, Result
from evosearch.rollout.backend import choose_backend, open_driver
from evosearch.rollout.request import Driver, Request
from evosearch.seeds import EpisodeSet, derive, episode_seeds
from evosearch.settings.run import Settings
from evosearch.training.journal import Journal
from evosearch.training.needs import require_memory, unused_keys
from evosearch.training.trainer import Candidate, Training

__all__ = ["NUMERICS_VERSION", "check", "evaluate", "run", "unused_keys"]

NUMERICS_VERSION = 1
"""Raise it with any change that gives other weights for the same settings."""


def check(settings: Settings) -> str:
    """Refuses settings that cannot work, and names the back end that will train."""
    return _prepare(settings)[1]


def run(
    settings: Settings,
    *,
    test: bool = True,
    start: SavedPolicy | None = None,
    checkpoints: Path | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    only: int | None = None,
) -> Result:
    """Trains `settings.repeats` times, or `only` the repeat with that index.

    `start` is the policy that `settings.init` names. `checkpoints` is a folder for this run
    alone: an interrupted run that is given it again goes on from where it was.
    """
    network, backend = _prepare(settings)
    env = describe(settings.env)
    initial = network.load(start) if start else None

    def report(index: int, point: Point, share: float) -> None:
        if on_progress:
            on_progress(Progress(index, share, point))

    repeats: list[Repeat] = []
    chosen: list[Candidate] = []
    # How BLAS splits a product among threads changes its last bits.
    with closing(open_driver(backend, settings, network)) as driver, threadpool_limits(1):
        for index in range(settings.repeats) if only is None else [only]:
            seed = derive(settings.seed, "repeat", index)
            training = Training(
                settings, network, env.max_steps, seed, initial, partial(report, index)
            )
            journal = Journal(driver, checkpoints / f"repeat-{index}" if checkpoints else None)
            candidate, repeat = _train(training, journal)
            chosen.append(candidate)
            repeats.append(repeat)

    if test:
        with closing(open_driver("gymnasium", settings, network)) as driver:
            for index, (repeat, best) in enumerate(zip(repeats, chosen, strict=True)):
                episodes = settings.test.episodes
                returns = _test(
                    driver, settings, best.weights, best.normaliser, episodes, repeat.seed
                )
                repeats[index] = replace(repeat, test_return=float(returns.mean()))

    best = max(chosen, key=lambda candidate: candidate.validation_return)
    policy = network.save(best.weights, best.normaliser)
    return Result(settings, backend, tuple(repeats), policy, env.reproducible)


def evaluate(settings: Settings, policy: SavedPolicy, episodes: int, seed: int) -> Doubles:
    """The returns of test episodes in real Gymnasium."""
    network = _network(settings)
    weights, normaliser = network.load(policy)
    with closing(open_driver("gymnasium", settings, network)) as driver:
        return _test(driver, settings, weights, normaliser, episodes, seed)


def _network(settings: Settings) -> Network:
    env = describe(settings.env)
    return build_network(settings.policy, env.observation_space, env.action_space, settings.seed)


def _prepare(settings: Settings) -> tuple[Network, str]:
    network = _network(settings)
    require_memory(settings, network.size)
    return network, choose_backend(settings, network)


def _train(training: Training, journal: Journal) -> tuple[Candidate, Repeat]:
    started = time.perf_counter()
    chosen = journal.drive(training.run())
    seconds = time.perf_counter() - started + journal.replayed_seconds
    curve = tuple(training.curve)
    return chosen, Repeat(
        training.seed, curve, training.meter.steps, seconds, chosen.validation_return
    )


def _test(
    driver: Driver,
    settings: Settings,
    weights: Floats,
    normaliser: Normaliser,
    episodes: int,
    seed: int,
) -> Doubles:
    seeds = episode_seeds(seed, EpisodeSet.TEST, episodes)
    max_steps = describe(settings.env).max_steps
    request = Request(weights[np.newaxis], np.zeros_like(seeds), seeds, normaliser, max_steps)
    return driver.run([request])[0].returns
