"""A contextual bandit: send each order to the venue where it will cost least.

evosearch env.factory=order_routing:make_task
"""

import numpy as np
from gymnasium.spaces import Box, Discrete

from evosearch.dynamics.maths import jit
from evosearch.dynamics.task import Task

# The state is the order in hand. Each field is between 0 and 1.
SIZE, URGENCY, SPREAD, FIELDS = range(4)
EXCHANGE, DARK_POOL, DEALER, VENUES = range(4)
FILL_DRAW = FIELDS  # The draws before it make the next order.
FILL_CHANCE = 0  # an index into `parameters`
ORDERS = 100


@jit
def new_order(state, draws, parameters):
    for field in range(FIELDS):
        state[field] = draws[field]


@jit
def observe(state, observation):
    for field in range(FIELDS):
        observation[field] = state[field]


@jit
def step(state, action, draws, parameters):
    """The reward is minus the cost, in basis points."""
    on_exchange = 4 * state[SPREAD] + 6 * state[SIZE]  # A large order moves the price.
    if action[0] == EXCHANGE:
        cost = on_exchange
    elif action[0] == DEALER:
        cost = 5.0
    elif draws[FILL_DRAW] < parameters[FILL_CHANCE]:
        cost = 0.0
    else:  # The dark pool did not fill it, so it reaches the exchange late.
        cost = on_exchange + 10 * state[URGENCY]
    new_order(state, draws, parameters)
    return -cost, False


def make_task(fill_chance=0.5):
    return Task(
        observation_space=Box(0, 1, (FIELDS,), np.float32),
        action_space=Discrete(VENUES),
        max_episode_steps=ORDERS,
        state_size=FIELDS,
        reset=new_order,
        observe=observe,
        step=step,
        reset_draws=FIELDS,
        step_draws=FIELDS + 1,
        parameters=(fill_chance,),
    )
