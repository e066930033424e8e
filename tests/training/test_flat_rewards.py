"""Equal scores, and lineages that stall."""

from itertools import groupby

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

from evosearch.config.compose import compose
from evosearch.reporting.verdict import caveats
from evosearch.training import experiment


class Reward(gymnasium.Env):
    """One step, which pays a function of the action."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(-np.inf, np.inf, (1,))

    def __init__(self, pay):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(self.pay(action[0])), True, False, {}


def train(pay, *overrides):
    small = "policy=linear", "budget.steps=2000", "train.bias_scale=1", "test.episodes=1"
    settings = compose(*small, "workers=1", *overrides)
    return experiment.run(settings.replace({"env.id": None, "env.factory": lambda: Reward(pay)}))


@pytest.mark.parametrize("seed", range(3))
def test_frozen_lake_without_slipping_is_solved(seed):
    lake = "env.id=FrozenLake-v1", "+env.kwargs.is_slippery=false", "env.max_episode_steps=20"
    settings = compose(*lake, "budget.steps=30000", "test.episodes=1", "workers=1", f"seed={seed}")
    result = experiment.run(settings)
    assert result.test_return == 1
    assert not caveats(result)


@pytest.mark.parametrize("switchover", [0, 0.1, 1])
def test_a_reward_beyond_the_first_members_is_found_only_by_spreading_out(switchover):
    def far(action):
        return action > 5

    narrow = "de.sigma=0.6", "nes.sigma=0.6", f"switchover={switchover}"
    assert train(far, *narrow).test_return == 1
    assert train(far, *narrow, "restarts=false").test_return == 0


def test_a_lineage_that_stalls_gets_a_rival_and_the_best_policy_is_kept():
    def phases(result):
        return [phase for phase, _ in groupby(point.phase for point in result.repeats[0].curve)]

    def tent(action):
        return min(1 - abs(action - 1), 0.9)

    result = train(tent)
    assert phases(result)[:4] == ["de", "nes", "de", "nes"]
    assert result.test_return == pytest.approx(0.9)
    assert phases(train(tent, "restarts=false")) == ["de", "nes"]


@pytest.mark.parametrize("switchover", [0, 0.1, 1])
def test_a_run_that_never_saw_two_different_scores_says_so(switchover):
    result = train(lambda action: 3, f"switchover={switchover}")
    (note,) = caveats(result)
    assert "never saw two different scores" in note
    assert 1800 <= result.env_steps <= 2200
    assert np.isfinite(result.policy.weights).all()


class Corridor(Reward):
    """A negative action ends it at once. Every end costs 1, except a late one at a wide action."""

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        ended = bool(action[0] < 0) or self.steps == 20
        return np.zeros(1, np.float32), ended * (self.pay(action[0]) - 1.0), ended, False, {}


@pytest.mark.parametrize("goal", [8, np.inf])
def test_cut_episodes_neither_hide_a_late_reward_nor_pass_for_one(goal):
    small = "policy=linear", "budget.steps=30000", "train.bias_scale=1", "test.episodes=1"
    settings = compose(*small, "de.sigma=1", "workers=1", "env.max_episode_steps=30")
    factory = lambda: Corridor(lambda action: action > goal)  # noqa: E731
    result = experiment.run(settings.replace({"env.id": None, "env.factory": factory}))
    assert result.test_return == (0 if goal == 8 else -1)
    assert result.repeats[0].flat == (goal != 8)
