"""ClipReward keeps a built-in task compiled, and means what it does in Gymnasium."""

import gymnasium
import pytest
from gymnasium.wrappers import ClipReward

from evosearch.config.compose import compose
from evosearch.dynamics.env import TaskEnv
from evosearch.envs.description import describe
from evosearch.settings.stock import reward_bounds

NAME = "gymnasium.wrappers.ClipReward"


def env_with(*wrappers):
    return compose("env=pendulum").replace({"env.wrappers": list(wrappers)}).env


@pytest.mark.parametrize("target", [NAME, "gymnasium.wrappers:ClipReward", ClipReward])
@pytest.mark.parametrize(
    "bounds", [{"min_reward": -3}, {"max_reward": -2.5}, {"min_reward": -4, "max_reward": -2}]
)
def test_rewards_are_those_of_the_wrapper(target, bounds):
    ours = TaskEnv(describe(env_with({"_target_": target, **bounds})).task)
    theirs = ClipReward(TaskEnv(describe(env_with()).task), **bounds)
    rewards = []
    for env in ours, theirs:
        env.action_space.seed(0)
        for seed in range(10):
            env.reset(seed=seed)
            rewards += [env.step(env.action_space.sample())[1] for _ in range(20)]
    assert rewards[:200] == rewards[200:]
    assert set(bounds.values()) < set(rewards)


@pytest.mark.parametrize(
    "wrappers",
    [
        [{"_target_": NAME}],
        [{"_target_": NAME, "min_reward": 2, "max_reward": 1}],
        [{"_target_": NAME, "min_reward": "low"}],
        [{"_target_": NAME, "min_reward": 0, "other": 1}],
        [{"_target_": NAME, "min_reward": 0}, {"_target_": gymnasium.wrappers.ClipAction}],
        [{"_target_": "mine:ClipReward", "min_reward": 0}],
    ],
)
def test_anything_else_is_left_to_gymnasium(wrappers):
    assert reward_bounds(env_with(*wrappers)) is None
