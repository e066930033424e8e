"""A water tower. Pump when power is cheap, and never leave the town dry.

`python tower.py` writes three years of hourly demand, and scores a rule of thumb on the last.
"""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

CAPACITY, FLOW, HOURS = 120.0, 10.0, 72  # cubic metres, what one pump lifts in an hour, an episode
FINE = 2.0  # for each cubic metre that the town goes without
TARIFFS = np.array([1.0, 2.0, 4.0])  # for running one pump for an hour: night, day and peak
BANDS = np.repeat([0, 1, 2, 1], [7, 9, 5, 3])  # the tariff at each hour of the day


class Tower(gymnasium.Env):
    """The action is how many of the two pumps run. They must not overfill the tank."""

    observation_space = Dict(
        level=Box(0, CAPACITY, (1,)),
        demand=Box(0, np.inf, (1,)),
        hour=Box(0, 23, (1,)),
        band=Discrete(3),
    )
    action_space = Discrete(3)

    def __init__(self, demand):
        self.demand = np.loadtxt(demand)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = int(self.np_random.integers(len(self.demand) - HOURS))
        self.level, self.ran_dry = CAPACITY / 2, False
        return self._observation(), self._info()

    def step(self, action):
        if self.level + action * FLOW > CAPACITY:
            raise ValueError("The tank has overflowed.")
        self.level += action * FLOW - self.demand[self.time]
        shortfall, self.level = max(-self.level, 0), max(self.level, 0)
        cost = action * TARIFFS[BANDS[self.time % 24]] + FINE * shortfall
        self.ran_dry |= shortfall > 0
        self.time += 1
        return self._observation(), -cost, False, False, self._info()

    def _observation(self):
        return {
            "level": np.float32([self.level]),
            "demand": np.float32([self.demand[self.time]]),
            "hour": np.float32([self.time % 24]),
            "band": BANDS[self.time % 24],
        }

    def _info(self):
        legal = [self.level + pumps * FLOW <= CAPACITY for pumps in range(3)]
        return {"action_mask": np.int8(legal), "is_success": not self.ran_dry}


gymnasium.register("Tower-v0", "tower:Tower", max_episode_steps=HOURS)


def write_demand(year):
    """Made-up meter readings, of a town that grows by 3% a year."""
    rng, hour = np.random.default_rng(year), np.arange(365 * 24) % 24
    usual = 5 + 7 * np.exp(-((hour - 8) ** 2) / 4) + 9 * np.exp(-((hour - 19) ** 2) / 6)
    weather = rng.lognormal(0, 0.15, 365).repeat(24) * rng.lognormal(0, 0.1, len(hour))
    np.savetxt(f"{year}.csv", 1.03 ** (year - 2022) * usual * weather, fmt="%.2f")


def rule_of_thumb(observation, mask):
    """Fill up at night, and otherwise keep a third in reserve."""
    wanted = 2 if observation["band"] == 0 or observation["level"] < CAPACITY / 3 else 0
    return min(wanted, int(mask.sum()) - 1)


if __name__ == "__main__":
    for year in (2022, 2023, 2024):
        write_demand(year)
    env, total = Tower("2024.csv"), 0.0
    for seed in range(300):
        observation, info = env.reset(seed=seed)
        for _ in range(HOURS):
            action = rule_of_thumb(observation, info["action_mask"])
            observation, reward, _, _, info = env.step(action)
            total += reward
    print(f"The rule of thumb scores {total / 300:.1f} in 2024.")
