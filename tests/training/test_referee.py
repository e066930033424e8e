"""The step cap, and episodes that are not finite."""

import math
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from unusual_envs import Lamp, tiny

from evosearch.config.compose import compose
from evosearch.core.seeds import EpisodeSet, derive, episode_seeds, reset_seed
from evosearch.envs.description import describe
from evosearch.errors import UserError
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.reporting.summary import run_findings
from evosearch.rollout.request import Outcome
from evosearch.tracking import artifacts, metrics
from evosearch.training import experiment
from evosearch.training.episodes import Episodes

ONE_GENERATION = {"budget__generations": 1, "switchover": 0, "train__normalise": False}


def untrained(settings):
    """It always takes action 0."""
    network = build_network(settings.policy, Lamp.observation_space, Lamp.action_space, 0)
    return network.save(network.initial_weights(0), Normaliser.identity(2))


class Tightrope(Lamp):
    """Action 1 ends the episode, so random actions end it at once."""

    def is_over(self, action):
        return action == 1 or super().is_over(action)


class Tiring(Tightrope):
    """It ends by itself too, but at no fixed step."""

    def draw(self):
        self.length = self.np_random.integers(1100, 1900)
        return 0


class ShortOfData(Tightrope):
    def look(self):
        return [self.light][self.age // 1200]


class Wandering(Lamp):
    """Random actions end it at long last, and a steady one never does."""

    last = None

    def is_over(self, action):
        turned, self.last = self.age > 1 and action != self.last, action
        return turned and self.np_random.random() < 0.002


@pytest.mark.parametrize("length", [1000, 1500])
@pytest.mark.parametrize("env", [Lamp, Tightrope])
def test_an_env_that_ends_its_own_episodes_is_not_cut(env, length, caplog):
    settings = tiny(partial(env, length), **ONE_GENERATION)
    result = experiment.run(settings, start=untrained(settings))
    assert (result.validation_return, result.test_return) == (length, length)
    assert not result.cut
    assert list(experiment.evaluate(settings, result.policy, 1, 0)) == [length]
    assert not caplog.text


def test_a_very_long_episode_is_played_to_its_end():
    settings = tiny(partial(Lamp, 20_000))
    assert list(experiment.evaluate(settings, untrained(settings), 1, 0)) == [20_000]


def test_an_endless_env_is_cut_with_one_notice_and_counted(caplog):
    result = experiment.run(tiny(partial(Lamp, math.inf), **ONE_GENERATION))
    assert result.test_return == 1000
    assert result.cut == {"train": 6, "validation": 3, "test": 4}
    assert caplog.text.count("has no time limit") == 1
    assert "cut 13 of the run's episodes at 1,000 steps" in " ".join(run_findings(result))
    assert metrics.finals(result)["episodes/cut"] == 13


@pytest.mark.parametrize(
    "env", [partial(Tightrope, math.inf), Tiring, partial(ShortOfData, math.inf)]
)
def test_a_good_policy_meets_the_same_cap_unless_the_env_has_a_limit_of_its_own(env, caplog):
    settings = tiny(env)
    assert list(experiment.evaluate(settings, untrained(settings), 2, 0)) == [1000, 1000]
    assert "2 of 2 episodes were cut at 1000 steps" in caplog.text


def test_an_env_that_only_chance_ends_keeps_the_low_cap():
    assert describe(tiny(Wandering).env).max_steps == 1000


def test_a_limit_that_the_user_set_is_not_counted():
    endless = partial(Lamp, math.inf)
    assert not experiment.run(tiny(endless, env__max_episode_steps=7)).cut
    short = tiny(partial(Lamp, 9), train__max_episode_steps=7)
    assert not experiment.run(short).cut


class Fuse(Lamp):
    """Every fourth seed blows, whatever the policy does."""

    def __init__(self, value):
        super().__init__()
        self.value = value

    def pay(self, action):
        return self.value if self.np_random_seed % 4 == 3 and self.age == 2 else 1.0


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_episodes_that_are_not_finite_are_counted_stored_and_shown(value, tmp_path):
    settings = tiny(partial(Fuse, value), validation__episodes=4, test__episodes=9)
    result = experiment.run(settings)
    seeds = episode_seeds(derive(settings.seed, "repeat", 0), EpisodeSet.TEST, 9)
    blown = sum(reset_seed(seed) % 4 == 3 for seed in seeds)
    validations = sum(point.validation_return is not None for point in result.repeats[0].curve)
    assert (result.validation_return, result.test_return) == (5, 5)
    assert (result.not_finite["test"], result.not_finite["validation"]) == (blown, validations)
    assert result.not_finite["train"] >= 4
    assert f"{blown} of 9 in the test" in run_findings(result)[-1]
    assert metrics.finals(result)["episodes/not_finite"] == result.not_finite.total()

    storable = result.settings.replace({"env.factory": "unusual_envs:Lamp"})
    artifacts.write_result(replace(result, settings=storable), tmp_path)
    assert artifacts.read_result(tmp_path).repeats == result.repeats


def test_a_compiled_tasks_episodes_are_counted_too():
    settings = tiny("Pendulum-v1", env__max_episode_steps=5)
    trial = experiment.Experiment(settings)
    assert trial.backend == "compiled"
    training, driver, spoilt = trial.training(0), trial.open_driver(), 0
    request = next(training)
    with pytest.raises(StopIteration) as end:  # noqa: PT012
        while True:
            [outcome] = driver.run([request])
            outcome.returns[0], spoilt = np.nan, spoilt + 1
            request = training.send(outcome)
    driver.close()
    assert sum(end.value.value[1].not_finite.values()) == spoilt


def test_a_policy_gains_nothing_by_failing_on_its_hard_episodes():
    episodes = Episodes(tiny(Lamp), 5, 0, None, None)

    def validate(*returns):
        validation = episodes.validate(np.zeros(1), None)
        next(validation)
        with pytest.raises(StopIteration) as end:
            validation.send(Outcome(np.array(returns), np.ones(3), None))
        return end.value.value

    assert math.isnan(validate(math.nan, math.nan, math.inf))
    assert validate(1, 4, math.nan) == 2
    assert validate(7, 7, math.inf) == 5
    assert math.isnan(validate(9, math.nan, math.nan))


class SometimesEndless(gymnasium.Env):
    """Half of its episodes succeed at once, and say so. The others never end."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.succeeds = bool(self.np_random.integers(2))
        return 0, {}

    def step(self, action):
        return 0, 0.0, self.succeeds, False, {"won": True} if self.succeeds else {}


def test_cut_episodes_without_a_metric_do_not_flatter_its_mean():
    small = "budget.generations=1", "switchover=1", "de.population_size=6", "workers=1"
    settings = compose(*small, "validation.episodes=8", "env.metrics=[won]")
    with pytest.raises(UserError, match="no value for 'won'"):
        experiment.run(settings.replace({"env.id": None, "env.factory": SometimesEndless}))
