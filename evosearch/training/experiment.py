"""The one `run` behind a plain run, a trial, a winner and a reproduction."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from threadpoolctl import threadpool_limits

from evosearch.core.arrays import Doubles, Floats
from evosearch.core.intervals import finite_mean
from evosearch.core.seeds import EpisodeSet, derive, episode_seeds
from evosearch.core.stamps import require_unchanged
from evosearch.envs.description import describe
from evosearch.envs.port.agreement import require_agreement
from evosearch.envs.sets import describe_sets
from evosearch.policies.network import Network, build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.policies.saved import SavedPolicy
from evosearch.results.training import Point, Progress, Repeat, Result
from evosearch.rollout.backend import (
    BACKENDS,
    REFERENCE,
    choose_backend,
    open_driver,
    validation_backend,
    worker_count,
)
from evosearch.rollout.request import Driver, Outcome, Playing, Request
from evosearch.settings.run import Settings
from evosearch.strategies.checks import rehearse_own_strategies
from evosearch.training.batching import RequestBatcher, finish_all
from evosearch.training.episodes import intercept
from evosearch.training.evolution import Candidate
from evosearch.training.memory import most_together, require_memory
from evosearch.training.referee import Referee
from evosearch.training.replay import ReplayLog
from evosearch.training.sizes import require_budget, with_sizes
from evosearch.training.trainer import Training

_log = logging.getLogger(__name__)

_STEPS_WORTH_WORKERS = 200_000
"""Gymnasium plays fewer steps of a compiled task in about the time that workers take to start."""

Trained = tuple[Candidate, Repeat]


def check(settings: Settings, start: SavedPolicy | None = None) -> str:
    """Refuses settings that cannot work, and names the back end that will train."""
    experiment = Experiment(settings, start)
    rehearse_own_strategies(experiment.settings, experiment.network.size)
    return experiment.backend


def sized(settings: Settings) -> Settings:
    """As a run stores them, with a number for each `auto` size."""
    return with_sizes(settings, network_of(settings).size)


def run(
    settings: Settings,
    *,
    test: bool = True,
    start: SavedPolicy | None = None,
    checkpoints: Path | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Trains `settings.repeats` times, several at once where that is faster."""
    news: SimpleQueue[Progress] = SimpleQueue()
    experiment = Experiment(settings, start, checkpoints, news.put if on_progress else None)
    cores, trained = worker_count(settings.workers), list[Trained]()

    def relay() -> None:
        """Progress is made in several threads, and reported in the caller's."""
        while on_progress and not news.empty():
            on_progress(news.get())

    # How BLAS splits a product among threads changes its last bits.
    with threadpool_limits(1):
        while waiting := range(len(trained), settings.repeats):
            groups = _next_groups(experiment, waiting, cores)
            with ExitStack() as stack:
                batchers = []
                for group in groups:
                    driver = experiment.open_driver(cores // len(groups))
                    batchers.append(
                        stack.enter_context(closing(RequestBatcher[int, Trained](driver)))
                    )
                    for index in group:
                        batchers[-1].add(index, experiment.training(index))
                ended = finish_all(batchers, relay)
            trained += [ended[index] for index in sorted(ended)]
    return experiment.result(trained, test=test)


def _next_groups(experiment: "Experiment", waiting: range, cores: int) -> list[Sequence[int]]:
    """The repeats to train now, in groups that each share a driver."""
    fitting = waiting[: experiment.most_together]
    if experiment.runs_in_threads:
        # A generation lasts as long as its longest episode, so cores do more on separate repeats.
        return [[index] for index in fitting[:cores]]
    return [fitting if BACKENDS[experiment.backend].batches_trainings else waiting[:1]]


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
        self._checkpoints, self._on_progress = checkpoints, on_progress
        self._envs = describe_sets(settings)
        self.network = network = network_of(settings)
        require_budget(settings)
        self.settings = settings = with_sizes(settings, network.size)
        """With a number for each `auto` size."""
        require_memory(settings, network.size)
        self.backend = choose_backend(settings, network)
        backends = self.backend, validation_backend(settings, self.backend)
        for name, env in zip(backends, settings.envs.values(), strict=False):
            if env.compiled and BACKENDS[name].compiled:
                require_agreement(env)
        self.runs_in_threads = all(BACKENDS[name].runs_in_threads for name in backends)
        self.most_together = most_together(settings, network.size)
        self._initial = network.load(start) if start else None

    def open_driver(self, workers: int | None = None) -> Driver:
        workers = workers or worker_count(self.settings.workers)
        return open_driver(self.settings, self.backend, self.network, workers)

    def training(self, index: int) -> Playing[Trained]:
        def report(point: Point, share: float) -> None:
            if self._on_progress:
                self._on_progress(Progress(index, share, point))

        settings, seed = self.settings, derive(self.settings.seed, "repeat", index)
        referees = self._referees()
        limit, validation_limit = (referee.max_steps for referee in referees.values())
        training = Training(
            settings, self.network, limit, seed, self._initial, report, validation_limit
        )
        replay = ReplayLog(self._checkpoints and self._checkpoints / f"repeat-{index}")
        started = time.perf_counter()
        work = intercept(training.run(), lambda asked: referees[asked.episode_set].play(asked))
        chosen = yield from replay.keep(work)
        seconds = time.perf_counter() - started + replay.replayed_seconds
        curve, steps = tuple(training.evolution.curve), training.budget.steps
        flat = training.evolution.is_flat
        repeat = Repeat(seed, curve, steps, seconds, chosen.validation_return, flat=flat)
        repeat = replace(repeat, validation_metrics=chosen.validation_metrics)
        for referee in referees.values():
            repeat = referee.noted_in(repeat)
        return chosen, repeat

    def _referees(self) -> dict[EpisodeSet, Referee]:
        """One for each env, since what it learns of a step cap holds for every set of that env."""
        trained, validated = self._envs[EpisodeSet.TRAIN], self._envs[EpisodeSet.VALIDATION]
        first = Referee(trained)
        second = first if validated is trained else Referee(validated)
        return {EpisodeSet.TRAIN: first, EpisodeSet.VALIDATION: second}

    def result(self, trained: Sequence[Trained], *, test: bool) -> Result:
        settings, network = self.settings, self.network
        repeats = [repeat for _, repeat in trained]
        if test:
            episodes, env = settings.test.episodes, self._envs[EpisodeSet.TEST]
            is_light = BACKENDS[self.backend].compiled and env.task is not None
            is_brief = is_light and episodes * len(trained) * env.max_steps <= _STEPS_WORTH_WORKERS
            policies = [(best.weights, best.normaliser, repeat.seed) for best, repeat in trained]
            tests = _test(settings, network, policies, episodes, 1 if is_brief else None)
            repeats = [
                referee.noted_in(_with_test(repeat, outcome))
                for repeat, (outcome, referee) in zip(repeats, tests, strict=True)
            ]
        best = max((chosen for chosen, _ in trained), key=lambda chosen: chosen.validation_return)
        masked = any(env.behaviour.masked for env in self._envs.values())
        policy = replace(network.save(best.weights, best.normaliser), masked=masked)
        require_unchanged(self._checkpoints)  # The test made new envs.
        reproducible = all(env.behaviour.reproducible for env in self._envs.values())
        return Result(settings, self.backend, tuple(repeats), policy, reproducible)


def evaluate(settings: Settings, policy: SavedPolicy, episodes: int, seed: int) -> Doubles:
    """The returns of test episodes in real Gymnasium."""
    return evaluate_episodes(settings, policy, episodes, seed).returns


def evaluate_episodes(settings: Settings, policy: SavedPolicy, episodes: int, seed: int) -> Outcome:
    """As `evaluate`, with the episodes' lengths and metrics."""
    network = network_of(settings)
    [(outcome, referee)] = _test(settings, network, [(*network.load(policy), seed)], episodes)
    if referee.cap and (cut := referee.cut.total()):
        _log.warning("%d of %d episodes were cut at %d steps.", cut, episodes, referee.cap.steps)
    return outcome


def network_of(settings: Settings) -> Network:
    """It has the test env's spaces, since a saved policy is played without the other envs."""
    env = describe(settings.env_of(EpisodeSet.TEST))
    return build_network(settings.policy, env.observation_space, env.action_space, settings.seed)


def _with_test(repeat: Repeat, outcome: Outcome) -> Repeat:
    mean = finite_mean(outcome.returns)
    return replace(repeat, test_return=mean, test_metrics=outcome.metric_means)


def _test(
    settings: Settings,
    network: Network,
    policies: Sequence[tuple[Floats, Normaliser, int]],
    episodes: int,
    workers: int | None = None,
) -> list[tuple[Outcome, Referee]]:
    """Each policy plays the test episodes of the seed that comes with it."""
    env = settings.env_of(EpisodeSet.TEST)
    referees = [Referee(describe(env)) for _ in policies]
    workers = workers or worker_count(settings.workers)
    driver = BACKENDS[REFERENCE].open_driver(env, network, workers)
    with closing(RequestBatcher[int, Outcome](driver)) as batcher:
        for index, (weights, normaliser, seed) in enumerate(policies):
            seeds, referee = episode_seeds(seed, EpisodeSet.TEST, episodes), referees[index]
            request = Request.solo(weights, seeds, normaliser, referee.max_steps, env.metrics)
            batcher.add(index, referee.play(request))
        outcomes = finish_all([batcher], lambda: None)
    return [(outcomes[index], referee) for index, referee in enumerate(referees)]
