"""Compiled tasks, networks and requests for the tests of both compiled drivers."""

import math
from dataclasses import replace

import numba
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from evosearch.dynamics.maths import jit
from evosearch.dynamics.task import Task
from evosearch.policies.mlp import Mlp
from evosearch.policies.normaliser import Normaliser
from evosearch.rollout.request import Request
from evosearch.settings.run import PolicySettings

# A task of uneven episodes whose return shows every action, every draw and every `resolve`.
# It has all three parts of a step, and counts on a state that starts as zeros.
X, Y, Z, JUMPS = range(4)


@jit
def scatter(state, draws, parameters):
    state[X], state[Y], state[Z] = draws[0], 4 * draws[1], -draws[2]


@jit
def observe(state, observation):
    observation[0], observation[1], observation[2] = state[X], state[Y], state[Z]


@jit
def prepare(state, action, draws, parameters):
    return draws[3] < 0.3


@jit
def resolve(state, parameters):
    state[JUMPS] += 1


@jit
def step(state, action, draws, parameters):
    reward = state[JUMPS]
    for i in range(len(action)):
        reward += (i + 1) * action[i] * state[X]
    scatter(state, draws, parameters)
    return reward, draws[4] < parameters[0]


CONTINUOUS = Task(
    Box(-5, 5, (3,)),
    Box(np.float32([-1, 0, -np.inf]), np.float32([3, np.inf, np.inf])),
    max_episode_steps=12,
    state_size=4,
    reset=scatter,
    observe=observe,
    step=step,
    reset_draws=3,
    step_draws=5,
    parameters=(0.15,),
    prepare=prepare,
    resolve=resolve,
)
DISCRETE = replace(CONTINUOUS, action_space=Discrete(5, start=-2), dtype=np.float64)


@jit
def observe_parts(state, observation):
    observation[0], observation[1] = state[X], state[Y]
    observation[2 + int(state[Y])] = 1


@jit
def mask(state, legal, parameters):
    """Forbids one value of each choice, or with a negative parameter all of the second."""
    legal[int(3 * state[X])] = legal[3 + int(state[Y] > 2)] = 0
    if parameters[0] < 0:
        legal[3] = legal[4] = 0


MASKED = replace(
    CONTINUOUS,
    observation_space=Dict([("place", Box(-5, 5, (2,))), ("band", Discrete(4))]),
    action_space=MultiDiscrete([3, 2], start=[-1, 4]),
    observe=observe_parts,
    mask=mask,
    metrics={"jumps": JUMPS, "x": X},
)


def make_mlp(task, hidden, activation="tanh"):
    settings = PolicySettings(name="mlp", hidden=hidden, activation=activation)
    return Mlp(settings, task.observation_space, task.action_space)


def make_request(task, mlp, episodes, seed=0):
    random, inputs = np.random.default_rng(seed), mlp.sizes[0]
    weights = random.normal(0, 2 / np.sqrt(max(mlp.sizes)), (5, mlp.size)).astype(np.float32)
    normaliser = Normaliser(*random.uniform(0.5, 1.5, (2, inputs)).astype(np.float32))
    members, seeds = random.integers(5, size=episodes), random.integers(1 << 62, size=episodes)
    return Request(weights, members, seeds, normaliser, task.max_episode_steps, measure=True)


# A task written with every freedom that the docs give: libm, long and strided arrays, a plain
# function, one of Numba's own, a loop of varying length, computed indices, and an exception.
PRICES = np.random.default_rng(0).random((70_000, 2))
BIDS, FEES = PRICES[:50, 1][::-1], np.float32([0.1, 0.2, 0.3])


@numba.njit
def quote(day):
    return PRICES[day, 0] - BIDS[day % len(BIDS)]


def trade(state, action, draws, parameters):
    x, y = draws[0] + 0.1, np.float32(draws[1])
    while x > 0.7:
        x /= 2
    if parameters[0] < 0:
        raise ValueError("A negative scale.")
    state[int(3 * y)] = quote(int(draws[0] * len(PRICES))) - FEES[int(action[0])]
    smooth = math.sin(x) + math.cos(y) + math.exp(y) + math.log(x) + math.tanh(y) + x**y
    rare = math.atan2(x, y) + math.gamma(x) + math.erf(y) + math.hypot(x, y) + math.sqrt(y)
    return parameters[0] * (smooth + rare + (1e9 * x) % 0.3 + state[0]), False


FREE = replace(DISCRETE, action_space=Discrete(3), step=trade, prepare=None, resolve=None)
