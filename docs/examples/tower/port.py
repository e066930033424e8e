"""The water tower as a compiled task."""

import numpy as np
from tower import BANDS, CAPACITY, FINE, FLOW, HOURS, TARIFFS, Tower

from evosearch.dynamics.maths import jit
from evosearch.dynamics.task import Task

TIME, LEVEL, DEMAND, SUCCESS, FIELDS = range(5)


@jit
def observe(state, observation):
    """In the order of the Dict's keys, with the band one-hot."""
    hour = int(state[TIME]) % 24
    observation[0], observation[1], observation[2] = state[LEVEL], state[DEMAND], hour
    observation[3 + BANDS[hour]] = 1


@jit
def mask(state, legal, parameters):
    for pumps in range(3):
        legal[pumps] = state[LEVEL] + pumps * FLOW <= CAPACITY


def make_task(demand):
    readings = np.loadtxt(demand)

    @jit
    def reset(state, draws, parameters):
        time = int(draws[0] * (len(readings) - HOURS))
        state[TIME], state[DEMAND] = time, readings[time]
        state[LEVEL], state[SUCCESS] = CAPACITY / 2, 1

    @jit
    def step(state, action, draws, parameters):
        time, level = int(state[TIME]), state[LEVEL] + action[0] * FLOW - state[DEMAND]
        cost = action[0] * TARIFFS[BANDS[time % 24]] + FINE * max(-level, 0)
        state[TIME], state[DEMAND] = time + 1, readings[time + 1]
        state[LEVEL] = max(level, 0)
        state[SUCCESS] *= level >= 0
        return -cost, False

    return Task(
        observation_space=Tower.observation_space,
        action_space=Tower.action_space,
        max_episode_steps=HOURS,
        state_size=FIELDS,
        reset=reset,
        observe=observe,
        step=step,
        reset_draws=1,
        mask=mask,
        metrics={"is_success": SUCCESS},
    )
