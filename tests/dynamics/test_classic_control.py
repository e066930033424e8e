"""Each task beside Gymnasium's, one step at a time from the same state."""

import gymnasium
import numpy as np
import pytest
import tested_backend

from evosearch.dynamics.registry import builtin_task

CASES = [
    ("CartPole-v1", {}),
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("MountainCar-v0", {}),
    ("MountainCar-v0", {"goal_velocity": 0.02}),
    ("MountainCarContinuous-v0", {}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.02}),
    ("Pendulum-v1", {}),
    ("Pendulum-v1", {"g": 3}),
    ("Acrobot-v1", {}),
]
# Gymnasium's state, from an observation.
STATES = {
    "Pendulum-v1": lambda o: [np.arctan2(o[1], o[0]), o[2]],
    "Acrobot-v1": lambda o: [np.arctan2(o[1], o[0]), np.arctan2(o[3], o[2]), o[4], o[5]],
}
# A speed to push along with, which reaches the goals, the walls and the speed limits.
SPEEDS = {"CartPole-v1": 3, "Acrobot-v1": 5, "Pendulum-v1": 2}


def start(task, seed):
    state, parameters = np.zeros(task.state_size, np.float32), np.float32(task.parameters)
    draws = np.random.default_rng(seed).random(task.reset_draws)  # as Gymnasium will draw them
    task.reset(state, draws.astype(np.float32), parameters)
    return state, parameters


def observed(task, state):
    observation = np.zeros(task.observation_space.shape, np.float32)
    task.observe(state, observation)
    return observation


def push(space, forwards):
    if isinstance(space, gymnasium.spaces.Discrete):
        return int(space.n - 1) * forwards
    return space.high if forwards else space.low


@pytest.mark.parametrize(("env_id", "kwargs"), CASES)
def test_every_step_matches_gymnasium(env_id, kwargs):
    task, env = builtin_task(env_id, kwargs), gymnasium.make(env_id, **kwargs)
    task = tested_backend.functions(task)
    assert task.observation_space == env.observation_space
    assert task.action_space == env.action_space
    assert task.max_episode_steps == env.spec.max_episode_steps
    env.action_space.seed(0)
    random, endings = np.random.default_rng(0), 0
    for seed, randomness in enumerate(np.linspace(0, 1, 12)):
        state, parameters = start(task, seed)
        expected, _ = env.reset(seed=seed)
        np.testing.assert_allclose(observed(task, state), expected, atol=1e-6)
        terminated = truncated = False
        while not (terminated or truncated):
            before = observed(task, state).astype(np.float64)
            env.unwrapped.state = np.array(STATES.get(env_id, list)(before))
            action = push(env.action_space, bool(before[SPEEDS.get(env_id, 1)] > 0))
            if random.random() < randomness:
                action = env.action_space.sample()
            expected, reward, terminated, truncated, _ = env.step(action)
            result = task.step(state, np.float32(action).reshape(1), np.float32([]), parameters)
            np.testing.assert_allclose(observed(task, state), expected, rtol=2e-5, atol=2e-5)
            assert result == (pytest.approx(reward, rel=1e-5, abs=1e-6), terminated)
        endings += terminated
    assert endings or env_id == "Pendulum-v1"


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [
        ("CartPole-v0", {}),
        ("BipedalWalker-v3", {"hardcore": 1}),
        ("Acrobot-v1", {"g": 3}),
        ("Pendulum-v1", {"g": "3"}),
        ("Pendulum-v1", {"g": float("nan")}),
        ("CartPole-v1", {"sutton_barto_reward": "no"}),
        ("CartPole-v1", {"unknown": None}),
    ],
)
def test_only_what_is_really_covered_has_a_task(env_id, kwargs):
    assert builtin_task(env_id, kwargs) is None
