"""A user's compiled port: what the check refuses, and who plays which episodes."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from evosearch.config.compose import Recipe, compose
from evosearch.dynamics.classic import pendulum
from evosearch.dynamics.maths import jit
from evosearch.dynamics.task import Task
from evosearch.envs.port.agreement import require_agreement
from evosearch.errors import UserError
from evosearch.training import experiment

KEEP, SELL = range(2)
PRICE, SOLD, DAY = range(3)
MARKUP, FEE, LIMIT, DAYS = range(4)
SMALL = {"policy": "linear", "budget.steps": 20_000, "test.episodes": 20, "workers": 1}


class Stall(gymnasium.Env):
    """Three things to sell in eight days."""

    observation_space = Dict({"price": Box(0, 99, (1,)), "sold": Discrete(4)})
    action_space = Discrete(2)

    def __init__(self, markup=10.0):
        self.markup = markup

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sold = self.day = 0
        return self.see()

    def see(self):
        self.price = self.markup * self.np_random.random()
        info = {"action_mask": np.int8([1, self.sold < 3]), "sold": self.sold, "day": self.day}
        return {"price": np.float32([self.price]), "sold": self.sold}, info

    def step(self, action):
        assert action == KEEP or self.sold < 3
        reward, self.sold, self.day = action * (self.price - 1), self.sold + action, self.day + 1
        seen, info = self.see()
        return seen, reward, self.day == 8, False, info


@jit
def reset(state, draws, parameters):
    state[PRICE] = parameters[MARKUP] * draws[0]


@jit
def observe(state, observation):
    observation[0], observation[1 + int(state[SOLD])] = state[PRICE], 1


@jit
def step(state, action, draws, parameters):
    reward = action[0] * (state[PRICE] - parameters[FEE])
    state[SOLD], state[DAY] = state[SOLD] + action[0], state[DAY] + 1
    reset(state, draws, parameters)
    return reward, state[DAY] == parameters[DAYS]


@jit
def mask(state, legal, parameters):
    legal[SELL] = state[SOLD] < parameters[LIMIT]


def port(markup=10.0, *, fee=1.0, limit=3, days=8, scale=1.0, **changes):
    spaces = Stall.observation_space, Stall.action_space
    parameters = markup * scale, fee, limit, days
    task = Task(*spaces, 8, 3, reset, observe, step, 1, 1, parameters)
    return replace(task, **{"mask": mask, "metrics": {"sold": SOLD}} | changes)


def settings_for(compiled=port, **changes):
    env = {"env.factory": Stall, "env.compiled": compiled, "env.max_episode_steps": 20}
    return Recipe(values=env | SMALL | changes).settings()


def test_the_port_trains_on_each_sets_kwargs_and_the_env_tests():
    markups = {"train.kwargs.markup": 20, "validation.kwargs.markup": 40, "test.kwargs.markup": 80}
    asked = set()

    def noted(markup):
        asked.add(markup)
        return port(markup)

    result = experiment.run(settings_for(noted, **markups, **{"env.metrics": ["sold"]}))
    assert (result.backend, asked) == ("compiled", {20, 40})
    (repeat,) = result.repeats
    assert 30 < repeat.curve[-1].train_mean < 60 < repeat.validation_return < 120
    assert 120 < result.test_return < 240
    assert 2.5 < result.validation_metrics["sold"] <= 3
    assert 2.5 < result.test_metrics["sold"] <= 3


def test_the_env_validates_when_the_port_lacks_a_metric(caplog):
    result = experiment.run(settings_for(**{"env.metrics": ["day"]}))
    assert (result.backend, result.validation_metrics) == ("compiled", {"day": 8})
    assert "The port has no metric day" in caplog.text


def test_a_wrapper_or_a_torch_policy_trains_on_the_env_and_says_so(caplog):
    wrapper = {"_target_": gymnasium.wrappers.TransformReward, "func": abs}
    for changes in ({"train.wrappers": [wrapper]}, {"policy": "gru"}):
        caplog.clear()
        assert experiment.check(settings_for(**changes)) == "gymnasium"
        assert "env.compiled is not used" in caplog.text


@pytest.mark.parametrize(
    ("mistake", "where"),
    [
        ({"fee": 1.1}, "the reward under action 1 is 0.1 lower in the port"),
        ({"scale": 2}, r"observation\['price'\] starts at a mean of"),
        ({"limit": 2}, r"action_mask\[1\]"),
        ({"days": 7}, "the length of an episode has a mean of 7 in the port and 8 in the env"),
        ({"metrics": {"sold": DAY}}, r"info\['sold'\] has a mean of 8 in the port"),
        ({"fee": np.nan}, "a reward is not finite"),
        ({"mask": None}, "the port has no `mask`"),
        ({"action_space": Discrete(3)}, r"the action was Discrete\(2\), and is now Discrete\(3\)"),
        ({"observation_space": Dict(sold=Discrete(4), price=Box(0, 99, (1,)))}, "in that order"),
    ],
)
def test_a_port_that_disagrees_is_refused_with_the_place(mistake, where):
    settings = settings_for(partial(port, **mistake), **{"env.metrics": ["sold"]})
    with pytest.raises(UserError, match=f"(?s)does not behave as Stall does:.*{where}"):
        experiment.check(settings)


def test_the_validation_envs_port_is_checked_too():
    task = port()

    def ignores_its_kwargs(markup=10.0):
        return task

    with pytest.raises(UserError, match=r"as Stall \(with validation.kwargs\)"):
        experiment.check(settings_for(ignores_its_kwargs, **{"validation.kwargs.markup": 40}))


@pytest.mark.parametrize(
    ("compiled", "message"),
    [(lambda: port(), "is given the env's kwargs"), (Stall, "must return a Task, not Stall")],
)
def test_a_function_that_is_no_port_is_refused(compiled, message):
    with pytest.raises(UserError, match=message):
        experiment.check(settings_for(compiled, **{"env.kwargs.markup": 5}))


def test_gymnasiums_pendulum_tells_its_twin_from_a_heavier_one():
    env = compose("env=pendulum").env
    require_agreement(env.replace({"compiled": pendulum.make_task}))
    with pytest.raises(UserError, match=r"observation\[2\] depends differently on observation\[1"):
        require_agreement(env.replace({"compiled": partial(pendulum.make_task, g=11)}))
