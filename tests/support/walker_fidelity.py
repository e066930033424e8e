"""The compiled walkers against Gymnasium's, on the same random numbers.

`python tests/support/walker_fidelity.py [env=bipedal_walker ...]` trains with these overrides, and
prints the measures of docs/bipedal-walker.md.
"""

import sys
from contextlib import closing, suppress
from functools import cached_property
from itertools import pairwise

import gymnasium
import numba
import numpy as np
import tested_backend
from scipy.stats import spearmanr

from evosearch.config.compose import compose
from evosearch.core.seeds import EpisodeSet
from evosearch.dynamics.draws import draw, episode_key
from evosearch.dynamics.registry import builtin_task
from evosearch.rollout.request import Request
from evosearch.training.experiment import Experiment, network_of

IDS = "BipedalWalker-v3", "BipedalWalkerHardcore-v3"


@numba.njit
def _draws(seed, count):
    key = episode_key(seed)
    return np.array([draw(key, 0, slot) for slot in range(count)])


class SameDraws:
    """Stands in for an env's generator, with the numbers that the compiled episode draws."""

    def __init__(self, seed, count):
        self._kick, *terrain = _draws(seed, count).tolist()
        self.random = iter(terrain).__next__

    def uniform(self, low, high):
        if low == 0:  # a cloud
            return 0.0
        return low + (high - low) * (self._kick if high == 5 else self.random())

    def integers(self, low, high):
        return low + int((high - low) * self.random())


class Walker:
    """One of the two tasks, on both simulators."""

    def __init__(self, env_id):
        self.id, self.task = env_id, builtin_task(env_id, {})

    @cached_property
    def env(self):
        return tested_backend.env(self.task)

    def real(self, seed, limit=None):
        """A new env, since a world that is used again orders its contacts differently."""
        env = gymnasium.make(self.id, max_episode_steps=limit, disable_env_checker=True)
        env.unwrapped.np_random = SameDraws(seed, self.task.reset_draws)
        return env, env.reset()[0]

    def random_error(self, seed):
        """The largest difference in any observation or reward, over 20 random actions."""
        real, observation = self.real(seed)
        errors = [self.env.reset(seed=seed)[0] - observation]
        for action in np.random.default_rng(seed).uniform(-1, 1, (20, 4)).astype(np.float32):
            ours, theirs = self.env.step(action), real.step(action)
            errors += ours[0] - theirs[0], [ours[1] - theirs[1]]
        return np.abs(np.concatenate(errors)).max()

    def compiled_returns(self, mlp, policy, seeds):
        request = Request.solo(policy[0], seeds, policy[1], self.task.max_episode_steps)
        with closing(tested_backend.driver(self.task, mlp)) as driver:
            return driver.run([request])[0].returns

    def real_returns(self, mlp, policy, seeds, nudge=0.0, limit=None):
        """`nudge` is a spin in rad/s that the hull gets at the start."""
        act, returns = actor(mlp.sizes, *policy), np.zeros(len(seeds))
        for index, seed in enumerate(seeds):
            (env, observation), ended = self.real(seed, limit), False
            env.unwrapped.hull.angularVelocity += nudge
            while not ended:
                observation, reward, terminated, truncated, _ = env.step(act(observation))
                returns[index] += reward
                ended = terminated or truncated
        return returns


def actor(sizes, weights, normaliser):
    layers = []
    for inputs, outputs in pairwise(sizes):
        matrix, bias, weights = np.split(weights, [inputs * outputs, (inputs + 1) * outputs])
        layers.append((matrix.reshape(outputs, inputs), bias))

    def act(observation):
        values = (observation - normaliser.mean) * normaliser.scale
        for depth, (matrix, bias) in enumerate(layers):
            values = matrix @ (np.tanh(values) if depth else values) + bias
        return values.clip(-1, 1)

    return act


def stages(settings):
    """The policy that a training chooses, and 100 of its members from start to end."""
    experiment, members, trained = Experiment(settings), [], None
    with closing(experiment.open_driver()) as driver, suppress(StopIteration):

        def training():
            nonlocal trained
            trained, _ = yield from experiment.training(0)

        work = training()
        request = next(work)
        while True:
            if request.episode_set is EpisodeSet.TRAIN:
                members.append((request.weights[-1].copy(), request.normaliser))
            request = work.send(driver.run([request])[0])
    chosen = np.linspace(0, len(members) - 1, 100).astype(int)
    return (trained.weights, trained.normaliser), [members[index] for index in chosen]


def row(walker, mlp, trained, policies):
    agreeing = np.mean([walker.random_error(seed) < 1e-3 for seed in range(10_000, 11_000)])
    compiled, real = (
        play(mlp, trained, np.arange(300))
        for play in (walker.compiled_returns, walker.real_returns)
    )
    episodes = np.arange(5 * len(policies)).reshape(-1, 5)

    def means(play, **options):
        pairs = zip(policies, episodes, strict=True)
        return [play(mlp, policy, seeds, **options).mean() for policy, seeds in pairs]

    theirs = means(walker.real_returns)
    others = means(walker.compiled_returns), means(walker.real_returns, nudge=1e-6)
    ours, nudged = (spearmanr(theirs, other).statistic for other in others)
    error = np.std(compiled - real, ddof=1) / np.sqrt(len(real))
    return (
        f"| {walker.id} | {agreeing:.1%} | {compiled.mean():.1f} | {real.mean():.1f} "
        f"| {error:.1f} | {ours:.3f} | {nudged:.3f} |"
    )


if __name__ == "__main__":
    settings = compose(*sys.argv[1:])
    print("| Task | Within 1e-3 | Compiled | Gymnasium | Standard error | Ranks | Box2D's own |")
    print(row(Walker(settings.env.id), network_of(settings), *stages(settings)))
