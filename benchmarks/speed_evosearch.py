"""evosearch's side of each comparison. Every function runs in a new process, in an empty folder."""

import os
import resource
import sys
import time
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest.mock import patch

import gymnasium
import numpy as np
from speed_common import HIDDEN, POPULATION, Stopwatch, answer, one_and_all

import evosearch
from evosearch.config.compose import compose
from evosearch.envs.description import describe
from evosearch.envs.making import make_env
from evosearch.execution import worker
from evosearch.policies.network import build_network
from evosearch.rollout.cpu.driver import CpuDriver
from evosearch.rollout.gymnasium.driver import GymnasiumDriver
from evosearch.rollout.request import Request
from evosearch.training import experiment

LIKE_THE_PEERS = f"policy.hidden=[{HIDDEN}]", f"nes.population_size={POPULATION}"
EPISODES = 1024


def _train(settings, watch):
    """From the end of the first generation, when workers are up, to the chosen policy."""
    first = []

    def start_once(progress):
        if not first:
            first.append(progress.point.steps)
            watch.start()

    result = experiment.run(settings, test=False, on_progress=start_once)
    return result, watch.read(result.env_steps - first[0])


def training(overrides, seconds=0, workers=None, like_the_peers=True):
    """Whole trainings on one seed after another, until `seconds` have been spent on them."""
    watch = Stopwatch()
    settings = compose(*(LIKE_THE_PEERS if like_the_peers else ()), *overrides)
    for worker_count in [workers] if workers else one_and_all():
        timings = []
        for seed in count():
            timings.append(
                _train(settings.replace({"workers": worker_count, "seed": seed}), watch)[1]
            )
            watch = Stopwatch()
            if sum(timing.wall for timing in timings) >= seconds:
                break
        yield replace(sum(timings[1:], timings[0]), work=sum(timing.work for timing in timings))


def sizes(overrides):
    """The population that `auto` gives these settings, and their hidden layers."""
    settings = experiment.Experiment(compose(*overrides)).settings
    yield from (settings.nes.population_size, settings.policy.hidden)


def rollouts(overrides, seconds, policies):
    """Each episode has its own copy of a trained policy. They are left in `policies` for gymnax."""
    watch = Stopwatch()
    settings = compose(*LIKE_THE_PEERS, *overrides)
    env = describe(settings.env)
    mlp = build_network(settings.policy, env.observation_space, env.action_space, 0)
    trained, normaliser = mlp.load(experiment.run(settings, test=False).policy)
    weights, episodes = np.tile(trained, (EPISODES, 1)), np.arange(EPISODES)
    np.savez(policies, weights, normaliser.mean, normaliser.scale)
    request = Request(weights, episodes, episodes, normaliser, env.max_steps)
    for workers in one_and_all():
        with closing(CpuDriver(env.task, mlp, workers)) as driver:
            yield watch.repeat(lambda: driver.run([request])[0].lengths.sum(), seconds)
        watch = Stopwatch()


def bare_env(overrides):
    """Replays the seeds and actions of a training, with no policy and no wrappers."""
    episodes = []

    class Recorder(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            self.actions = []
            episodes.append((seed, self.actions))
            return self.env.reset(seed=seed)

        def step(self, action):
            self.actions.append(action)
            return self.env.step(action)

    watch = Stopwatch()
    settings = compose(*LIKE_THE_PEERS, *overrides, "workers=1")
    experiment.run(settings.replace({"env.wrappers": [{"_target_": Recorder}]}), test=False)
    env = make_env(settings.env).unwrapped
    watch.start()
    for seed, actions in episodes:
        env.reset(seed=seed)
        for action in actions:
            env.step(action)
    yield watch.read(sum(len(actions) for _, actions in episodes))


def time_to_score(overrides, score, seed):
    """Trains on ever larger budgets, and times the first whose policy scores that in Gymnasium."""
    settings = compose(*overrides, "workers=1", f"seed={seed}")
    for share in np.geomspace(1 / 16, 4, 13):
        steps = int(share * settings.budget.steps)
        result, timing = _train(settings.replace({"budget.steps": steps}), Stopwatch())
        tests = (experiment.evaluate(settings, result.policy, size, seed) for size in (20, 100))
        if all(returns.mean() >= score for returns in tests):
            yield replace(timing, work=1)
            return
    raise SystemExit(f"Seed {seed} never reached {score}.")


def search(overrides):
    """A whole search, store and worker start-up included."""
    watch = Stopwatch()
    evosearch.search(*overrides)
    yield watch.read()


def _serve_with_timed_drivers(*arguments):
    """A search's worker, which leaves the CPU time that its drivers took in a file."""
    spent = []

    def timed(play):
        def run(driver, requests):
            started = time.process_time()
            outcomes = play(driver, requests)
            spent.append(time.process_time() - started)
            return outcomes

        return run

    for driver in CpuDriver, GymnasiumDriver:
        driver.run = timed(driver.run)
    worker.serve(*arguments)
    Path(f"{os.getpid()}.rollouts").write_text(str(sum(spent)))


def share_in_rollouts(overrides):
    """Of all processes' CPU time in a whole search: imports, a new store and the report count."""
    with patch("evosearch.execution.pool.serve", _serve_with_timed_drivers):
        (whole,) = search(overrides)
    yield sum(float(file.read_text()) for file in Path().glob("*.rollouts")) / whole.cpu


def shape(overrides, seconds):
    """One worker's timing, then the most memory that it held, in bytes."""
    yield from training(overrides, seconds, workers=1, like_the_peers=False)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    yield peak if sys.platform == "darwin" else peak * 1024


def python_api(overrides, seconds):
    """Whole calls, each with its composing of settings and its test."""
    yield Stopwatch().repeat(lambda: bool(evosearch.train(*overrides)), seconds)


if __name__ == "__main__":
    answer(globals())
