"""State that outlives `reset` is refused or does no harm, and an unseeded env still trains."""

import random
from functools import partial
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TimeLimit
from unusual_envs import Lamp, tiny

from evosearch.envs.description import describe
from evosearch.errors import UserError
from evosearch.training import experiment


class Centred(gymnasium.ObservationWrapper):
    average = 0.0

    def observation(self, observation):
        self.average += 0.01 * (observation - self.average)
        return observation - self.average


class Scaled(gymnasium.Wrapper):
    total = 1.0

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.total += abs(reward)
        return observation, reward / self.total, *rest


class Logged(gymnasium.Wrapper):
    """It keeps a total too, but changes nothing."""

    total = 0.0

    def step(self, action):
        returned = self.env.step(action)
        self.total += returned[1]
        return returned


class Entropy(Lamp):
    def draw(self):
        return random.SystemRandom().random()


class GlobalDraws(Lamp):
    def draw(self):
        return np.random.random()


class OwnGenerator(Lamp):
    """Every copy plays the same episodes in the same order, as a leaking env would."""

    def __init__(self):
        super().__init__()
        self.generator, self.episodes = np.random.default_rng(7), 0

    def draw(self):
        self.episodes += 1
        return self.generator.random()


class Hoarder(Lamp):
    """The last step pays a total that `reset` forgets."""

    hoard = 0.0

    def pay(self, action):
        self.hoard += 1
        return self.hoard * (self.age == self.length)


class ClassHoarder(Lamp):
    hoards: ClassVar = {"coins": 0}

    def pay(self, action):
        self.hoards["coins"] += 1
        return self.hoards["coins"] * (self.age == self.length)


class Seesaw(Lamp):
    up = False

    def draw(self):
        self.up = not self.up
        return self.up


class FirstLayout(Lamp):
    layout = None

    def draw(self):
        self.layout = self.layout or self.np_random.random()
        return self.layout


def mixed(*bases):
    return type("Mixed", bases, {})


@pytest.mark.parametrize("inner", [Lamp, GlobalDraws, Entropy])
@pytest.mark.parametrize("wrapper", [NormalizeReward, NormalizeObservation, Centred, Scaled])
def test_a_running_normaliser_is_refused_by_name(wrapper, inner):
    listed = tiny(inner, env__wrappers=[{"_target_": wrapper}])
    for settings in (listed, tiny(lambda: TimeLimit(wrapper(inner()), 9))):
        with pytest.raises(UserError, match=f"{wrapper.__name__}.*normalises observations itself"):
            experiment.check(settings)


def test_a_new_world_for_each_episode_does_not_hide_a_normaliser():
    pytest.importorskip("Box2D")
    with pytest.raises(UserError, match="Scaled"):
        describe(tiny("BipedalWalker-v3", env__wrappers=[{"_target_": Scaled}]).env)
    logged = tiny(
        "BipedalWalker-v3", env__wrappers=[{"_target_": Logged}], env__max_episode_steps=9
    )
    assert describe(logged.env).behaviour.reproducible


def test_frozen_statistics_are_part_of_the_env():
    def frozen():
        env = NormalizeObservation(Lamp())
        env.update_running_mean = False
        return env

    assert experiment.run(tiny(frozen)).test_return == 5


@pytest.mark.parametrize(
    ("env", "variable"),
    [
        (partial(Hoarder, 60), "hoard"),
        (partial(Hoarder, 1100), "hoard"),
        (mixed(Hoarder, GlobalDraws), "hoard"),
        (ClassHoarder, "hoards.coins"),
        (FirstLayout, ""),
        (Seesaw, ""),
    ],
)
def test_a_leak_is_blamed_on_reset_before_training(env, variable):
    with pytest.raises(UserError, match=f"reset leaves some state behind.*{variable}"):
        experiment.check(tiny(env))


@pytest.mark.parametrize(
    "env", [Entropy, GlobalDraws, OwnGenerator, lambda: Logged(Entropy()), mixed(Hoarder, Entropy)]
)
def test_an_unseeded_env_trains_and_gets_its_true_return(env):
    result = experiment.run(tiny(env))
    assert (result.validation_return, result.test_return, result.reproducible) == (5, 5, False)


def test_an_env_with_its_own_generator_is_reused_so_that_its_episodes_differ():
    assert not describe(tiny(OwnGenerator).env).behaviour.single_use


def test_the_check_leaves_the_global_generators_as_they_were():
    before = random.getstate(), np.random.get_state()[1].tobytes()
    describe(tiny(lambda: Entropy(3)).env)
    assert before == (random.getstate(), np.random.get_state()[1].tobytes())


class Veteran(Lamp):
    """Pays double once it, or its class, has played 20 episodes."""

    episodes = 0

    def __init__(self, shared):
        super().__init__()
        self.counter = type(self) if shared else self

    def draw(self):
        self.counter.episodes += 1
        return super().draw()

    def pay(self, action):
        return 1.0 + (self.counter.episodes > 20)


@pytest.mark.parametrize("shared", [False, True])
def test_a_leak_that_shows_after_many_episodes_is_caught(shared, monkeypatch):
    monkeypatch.setattr(Veteran, "episodes", 0)
    settings = tiny(partial(Veteran, shared), budget__generations=40)
    experiment.check(settings)
    monkeypatch.setattr(Veteran, "episodes", 0)
    with pytest.raises(UserError, match=r"reset leaves some state behind.*episodes"):
        experiment.run(settings, test=False)


class LateEntropy(Lamp):
    def pay(self, action):
        return random.SystemRandom().random() if self.np_random_seed > 99 else 1.0


def test_randomness_that_shows_late_is_not_taken_for_a_leak(caplog):
    assert 0 < experiment.run(tiny(LateEntropy)).test_return < 5
    assert "will not reproduce exactly" in caplog.text


class SharedTotal(Lamp):
    """`reset` clears the total, but all copies add to it."""

    total = 0

    def draw(self):
        SharedTotal.total = 0
        return super().draw()

    def pay(self, action):
        SharedTotal.total += 1
        return SharedTotal.total * (self.age == self.length)


def test_copies_that_disturb_each_other_late_play_one_at_a_time():
    assert experiment.run(tiny(partial(SharedTotal, 60), test__episodes=16)).test_return == 60
