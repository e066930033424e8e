"""The one `run` behind a plain run, a trial, a finalist and a reproduction."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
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
from evosearch.training.episodes import Playing
from evosearch.training.journal import Journal
from evosearch.training.lockstep import Lockstep
from evosearch.training.needs import most_together, require_memory, unused_keys
from evosearch.training.trainer import Candidate, Training

__all__ = ["NUMERICS_VERSION", "Experiment", "Trained", "check", "evaluate", "run", "unused_keys"]

NUMERICS_VERSION = 1
"""Raise it with any change that gives other weights for the same settings."""


Trained = tuple[Candidate, Repeat]


def check(settings: Settings) -> str:
    """Refuses settings that cannot work, and names the back end that will train."""
    return Experiment(settings).backend


def run(
    settings: Settings,
    *,
    test: bool = True,
    start: SavedPolicy | None = None,
    checkpoints: Path | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Trains `settings.repeats` times: in turn, or on a GPU together."""
    experiment = Experiment(settings, start, checkpoints, on_progress)
    waiting = deque(range(settings.repeats))
    trained: dict[int, Trained] = {}
    # How BLAS splits a product among threads changes its last bits.
    with (
        closing(Lockstep[int, Trained](experiment.open_driver())) as trainings,
        threadpool_limits(1),
    ):
        while waiting or trainings:
            while waiting and len(trainings) < experiment.at_once:
                trainings.add(index := waiting.popleft(), experiment.training(index))
            trained |= trainings.step()
    return experiment.result([trained[index] for index in sorted(trained)], test=test)


class Experiment:
    """The parts of `run`, for a worker that trains repeats of many runs.

    `start` is the policy that `settings.init` names. `checkpoints` is a folder for this run
    alone: an interrupted run that is given it again goes on from where it was.
    """

    def __init__(
        self,
        settings: Settings,
        start: SavedPolicy | None = None,
        checkpoints: Path | None = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> None:
        self._settings, self._checkpoints, self._on_progress = settings, checkpoints, on_progress
        self._env = describe(settings.env)
        self._network = network = _network(settings)
        require_memory(settings, network.size)
        self.backend = choose_backend(settings, network)
        self.at_once = most_together(settings, network.size) if self.backend == "cuda" else 1
        """How many trainings like its own should advance together."""
        self._initial = network.load(start) if start else None

    def open_driver(self) -> Driver:
        return open_driver(self.backend, self._settings, self._network)

    def training(self, index: int) -> Playing[Trained]:
        def report(point: Point, share: float) -> None:
            if self._on_progress:
                self._on_progress(Progress(index, share, point))

        settings, seed = self._settings, derive(self._settings.seed, "repeat", index)
        training = Training(
            settings, self._network, self._env.max_steps, seed, self._initial, report
        )
        journal = Journal(self._checkpoints and self._checkpoints / f"repeat-{index}")
        started = time.perf_counter()
        chosen = yield from journal.keep(training.run())
        seconds = time.perf_counter() - started + journal.replayed_seconds
        curve, steps = tuple(training.curve), training.meter.steps
        return chosen, Repeat(seed, curve, steps, seconds, chosen.validation_return)

    def result(self, trained: Sequence[Trained], *, test: bool) -> Result:
        settings, network = self._settings, self._network
        repeats = [repeat for _, repeat in trained]
        if test:
            episodes = settings.test.episodes
            with closing(open_driver("gymnasium", settings, network)) as driver:
                for index, (best, repeat) in enumerate(trained):
                    returns = _test(
                        driver, settings, best.weights, best.normaliser, episodes, repeat.seed
                    )
                    repeats[index] = replace(repeat, test_return=float(returns.mean()))
        best = max((chosen for chosen, _ in trained), key=lambda chosen: chosen.validation_return)
        policy = network.save(best.weights, best.normaliser)
        return Result(settings, self.backend, tuple(repeats), policy, self._env.reproducible)


def evaluate(settings: Settings, policy: SavedPolicy, episodes: int, seed: int) -> Doubles:
    """The returns of test episodes in real Gymnasium."""
    network = _network(settings)
    weights, normaliser = network.load(policy)
    with closing(open_driver("gymnasium", settings, network)) as driver:
        return _test(driver, settings, weights, normaliser, episodes, seed)


def _network(settings: Settings) -> Network:
    env = describe(settings.env)
    return build_network(settings.policy, env.observation_space, env.action_space, settings.seed)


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
