"""What a network sees of flags, of nearly constant inputs, and of inputs of tiny scale."""

from typing import ClassVar

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import evosearch
from evosearch.policies.normaliser import Moments

SMALL = ("workers=1", "validation.episodes=8", "test.episodes=20", "nes.population_size=16")


class Sampled(gymnasium.Env):
    """Five steps, in which a lever that is locked costs a point."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(
        free=spaces.MultiBinary(4),
        lamp=spaces.Box(0, 1, (2,), bool),
        switch=spaces.Box(0, 1, (2,), np.int8),
        real=spaces.Box(0, 1, (2,)),
        room=spaces.Discrete(3, start=1),
        dials=spaces.MultiDiscrete([2, 3]),
        heat=spaces.Box(500, 600, (1,)),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.look(), {}

    def look(self):
        bits = self.np_random.integers(2, size=12)
        bits[self.np_random.integers(4)] = 1
        self.free = bits[:4].astype(np.int8)
        return {
            "free": self.free,
            "lamp": bits[4:6].astype(bool),
            "switch": bits[6:8].astype(np.int8),
            "real": bits[8:10].astype(np.float32),
            "room": 1 + bits[10],
            "dials": bits[10:],
            "heat": np.float32([self.np_random.uniform(500, 600)]),
        }

    def step(self, action):
        self.steps += 1
        reward = self.free[action] - 1.0
        return self.look(), reward, self.steps == 5, False, {}


class Masking(torch.nn.Module):
    flags: ClassVar[set[float]] = set()

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.head = torch.nn.Linear(1, 4)

    def forward(self, seen):
        for key in seen.keys() - {"heat"}:
            self.flags.update(seen[key].flatten().tolist())
        assert (seen["room"].sum(1) == 1).all()
        return self.head(seen["heat"]).masked_fill(seen["free"] == 0, -torch.inf)


def test_a_module_sees_every_flag_as_0_or_1():
    few = ("budget.generations=6", "switchover=0.4", "de.population_size=6")
    run = evosearch.train(*SMALL, *few, env=Sampled, policy=Masking)
    assert run.test_return == 0
    assert run.policy.act(Sampled().reset(seed=0)[0]) in range(4)
    assert Masking.flags == {0, 1}
    assert np.sort(run.result.policy.normaliser.mean)[-2:] == pytest.approx([0, 550], abs=10)


def test_built_in_networks_see_flags_standardised():
    """On FrozenLake they learn twice as well that way."""
    run = evosearch.train(*SMALL, "budget.generations=2", env=Sampled)
    assert (run.result.policy.normaliser.mean > 0).sum() > 12


class Gate(gymnasium.Env):
    """Six good moves on the first input open a gate. Until then the second is only `noise`, and
    after that it is a target for the second action. All inputs are in `unit`s."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, noise=0.0, unit=1.0):
        self.noise, self.unit = noise, unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.hits = 0
        return self.look(), {}

    def look(self):
        self.targets = self.np_random.uniform(-1, 1, 2)
        return np.float32(self.unit * self.targets * [1, 1 if self.hits >= 6 else self.noise])

    def step(self, action):
        self.steps += 1
        first, second = np.abs(action - self.targets)
        reward = 2 - first - second if self.hits >= 6 else -first
        self.hits += first < 0.08
        return self.look(), reward, self.steps == 12, False, {}


@pytest.mark.parametrize(
    ("noise", "unit", "switchover"), [(1e-8, 1, 1), (1e-2, 1, 1), (1e-8, 1, 0.4), (1e-4, 1e-6, 1)]
)
def test_noise_on_a_silent_input_does_not_set_its_scale(noise, unit, switchover):
    run = evosearch.train(
        *SMALL,
        env={"factory": Gate, "kwargs": {"noise": noise, "unit": unit}},
        policy="linear",
        switchover=switchover,
        budget={"generations": 50},
    )
    assert run.test_return > 10.5  # The most possible is 12.
    assert run.result.policy.normaliser.scale * unit == pytest.approx([2, 5], rel=0.7)


@pytest.mark.parametrize("offset", [1.0, 1e4, 1e9, -1e15])
def test_float32_rounding_of_a_constant_stays_small(offset):
    seen = np.float32(offset * np.random.default_rng(0).normal(1, 1e-7, (500, 1))).astype(float)
    normaliser = Moments(len(seen), seen.sum(0), (seen**2).sum(0)).normaliser()
    assert np.ptp(seen) > 0
    assert np.abs((seen - normaliser.mean) * normaliser.scale).max() < 0.05
