"""The compiled LunarLander against Gymnasium's, on the same random numbers.

`python tests/support/lander_fidelity.py` prints the table in docs/lunar-lander.md.
"""

from contextlib import closing
from functools import cached_property

import gymnasium
import lander_policies
import numba
import numpy as np
import tested_backend
from scipy.stats import spearmanr

from evosearch.dynamics.draws import draw, episode_key
from evosearch.dynamics.lunar_lander.task import make_task
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.rollout.request import Request


@numba.njit
def _draws(seed, reset_count):
    key = episode_key(seed)
    resets = [draw(key, 0, slot) for slot in range(reset_count)]
    # Gymnasium's reset ends with a step, whose two draws move nothing.
    return np.array(resets + [draw(key, step, slot) for step in range(1001) for slot in range(2)])


class SameDraws:
    """Stands in for an env's generator, with the numbers that the compiled episode draws."""

    def __init__(self, seed, wind):
        self._next = iter(_draws(seed, 16 if wind else 14).tolist()).__next__

    def uniform(self, low, high, size=None):
        unit = self._next() if size is None else np.array([self._next() for _ in range(*size)])
        return low + (high - low) * unit

    def integers(self, low, high):
        return int(np.floor(np.float32(low) + np.float32(high - low) * np.float32(self._next())))


class Lander:
    """One variant of the task, on both simulators."""

    def __init__(self, **kwargs):
        self.task = make_task(**kwargs)
        self.real = gymnasium.make("LunarLander-v3", **kwargs).unwrapped
        policy = lander_policies.settings_for(kwargs).policy
        self.mlp = build_network(policy, self.task.observation_space, self.task.action_space, 0)

    def reset_real(self, seed):
        self.real.np_random = SameDraws(seed, self.real.enable_wind)
        return self.real.reset()[0]

    def compiled_returns(self, policy, seeds):
        weights, normaliser = policy
        request = Request(weights[np.newaxis], np.zeros_like(seeds), seeds, normaliser, 1000)
        with closing(tested_backend.driver(self.task, self.mlp)) as driver:
            return driver.run([request])[0].returns

    def real_returns(self, policy, seeds):
        act = self._actor(*policy)
        returns = np.zeros(len(seeds))
        for index, seed in enumerate(seeds):
            observation = self.reset_real(seed)
            for _ in range(1000):
                observation, reward, terminated, _, _ = self.real.step(act(observation))
                returns[index] += reward
                if terminated:
                    break
        return returns

    def _actor(self, weights, normaliser):
        inputs, hidden, outputs = self.mlp.sizes
        ends = np.cumsum([inputs * hidden, hidden, hidden * outputs])
        first, first_bias, second, second_bias = np.split(weights, ends)
        first, second = first.reshape(hidden, inputs), second.reshape(outputs, hidden)

        def act(observation):
            seen = (observation - normaliser.mean) * normaliser.scale
            output = second @ np.tanh(first @ seen + first_bias) + second_bias
            return output if self.real.continuous else int(output.argmax())

        return act

    def flight_errors(self, seed):
        """The largest differences in observation and in reward, over 50 random actions."""
        env = self.env
        env.action_space.seed(seed)
        errors = [(np.abs(env.reset(seed=seed)[0] - self.reset_real(seed)).max(), 0)]
        for _ in range(50):
            action = env.action_space.sample()
            ours, real = env.step(action), self.real.step(action)
            if real[2] or real[0][6:].any():  # It has reached a hill.
                break
            errors.append((np.abs(ours[0] - real[0]).max(), abs(ours[1] - real[1])))
        return np.max(errors, axis=0)

    @cached_property
    def env(self):
        return tested_backend.env(self.task)

    def paired_returns(self, policy):
        """Compiled and real, over 300 episodes."""
        seeds = np.arange(300)
        return self.compiled_returns(policy, seeds), self.real_returns(policy, seeds)

    def random_policies(self):
        weights = np.random.default_rng(0).standard_normal((100, self.mlp.size), np.float32)
        return [(row, Normaliser.identity(8)) for row in weights]

    def rank_correlation(self, policies):
        """Spearman's, between the simulators' means of five episodes."""
        episodes = np.arange(5 * len(policies)).reshape(-1, 5)
        means = [
            [play(policy, seeds).mean() for policy, seeds in zip(policies, episodes, strict=True)]
            for play in (self.compiled_returns, self.real_returns)
        ]
        return spearmanr(*means).statistic


def main():
    print("| Variant | Flight | Within 1e-4 | Compiled | Gymnasium | Median | Random | Half |")
    for variant, kwargs in lander_policies.VARIANTS.items():
        lander = Lander(**kwargs)
        flight = np.array([lander.flight_errors(seed)[0] for seed in range(300)])
        compiled, real = lander.paired_returns(*lander_policies.load(variant, "trained"))
        random = lander.rank_correlation(lander.random_policies())
        half_trained = lander.rank_correlation(lander_policies.load(variant, "half-trained"))
        print(
            f"| {variant} | {np.median(flight):.1e} | {np.mean(flight < 1e-4):.1%} "
            f"| {compiled.mean():.1f} | {real.mean():.1f} "
            f"| {np.median(np.abs(compiled - real)):.2f} | {random:.4f} | {half_trained:.4f} |"
        )


if __name__ == "__main__":
    main()
