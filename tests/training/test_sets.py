"""Training, validation and test episodes that are played on different envs."""

from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit, TransformReward

import evosearch
from evosearch.config.compose import compose
from evosearch.core.seeds import EpisodeSet, episode_seeds, reset_seed
from evosearch.errors import UserError
from evosearch.execution.worker import _kind
from evosearch.reporting.figures import held_out_gap
from evosearch.rollout.gymnasium.driver import GymnasiumDriver
from evosearch.training import experiment
from evosearch.training.batching import RequestBatcher, finish_all

SMALL = {
    "policy": "linear",
    "budget.steps": 1500,
    "de.population_size": 6,
    "nes.population_size": 8,
    "nes.starts": 1,
    "validation.episodes": 3,
    "test.episodes": 3,
    "workers": 1,
}


class Steady(gymnasium.Env):
    """Pays `wage` for each step. It ends after `length` steps, or never."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, wage=1.0, length=2, inputs=1):
        self.wage, self.length = wage, length
        self.observation_space = gymnasium.spaces.Box(-1, 1, (inputs,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.seen = 0, np.zeros(self.observation_space.shape, np.float32)
        return self.seen, {}

    def step(self, action):
        self.steps += 1
        return self.seen, self.wage, self.steps == self.length, False, {}


def train(env=Steady, **settings):
    return evosearch.train(env=env, **SMALL | settings).result


def times(factor):
    return {"_target_": TransformReward, "func": lambda reward: factor * reward}


def limit(steps):
    return {"_target_": TimeLimit, "max_episode_steps": steps}


def returns_of(result):
    [trained] = {point.train_mean for repeat in result.repeats for point in repeat.curve}
    return trained, result.validation_return, result.test_return


def plain_return(env, result, episodes, count):
    policy, total = evosearch.load_policy(evosearch.Run(result)), 0.0
    for seed in episode_seeds(result.repeats[0].seed, episodes, count):
        observation, ended = env.reset(seed=reset_seed(seed))[0], False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            total, ended = total + reward, terminated or truncated
    return total / count


def test_each_set_adds_its_kwargs_and_wrappers_to_those_of_the_env():
    result = train(
        **{"env.kwargs.wage": 2, "env.wrappers": [times(10)]},
        train={"kwargs": {"wage": 3}},
        validation={"wrappers": [{"_target_": TransformReward, "func": lambda r: r + 1}]},
        test={"kwargs": {"length": 5}},
    )
    assert returns_of(result) == (2 * 30, 2 * 21, 5 * 20)


def test_each_set_has_its_own_time_limit_and_step_cap():
    result = train(
        **{"env.kwargs.length": None},
        train={"wrappers": [limit(2)]},
        validation={"wrappers": [limit(7)]},
    )
    assert returns_of(result) == (2, 7, 1000)
    assert (result.cut, result.repeats[0].step_cap) == ({"test": 3}, 1000)


def test_training_stays_compiled_and_the_other_sets_agree_with_gymnasium():
    result = train(
        "pendulum",
        backend="compiled",
        **{"train.max_episode_steps": 10, "repeats": 1},
        train={"kwargs": {"g": 2.0}},
        validation={"kwargs": {"g": 5.0}, "wrappers": [limit(15)]},
        test={"kwargs": {"g": 14.0}, "wrappers": [limit(20)]},
    )
    validated = gymnasium.make("Pendulum-v1", g=5.0, max_episode_steps=15)
    tested = gymnasium.make("Pendulum-v1", g=14.0, max_episode_steps=20)
    assert result.backend == "compiled"
    assert (result.validation_return, result.test_return) == pytest.approx(
        (
            plain_return(validated, result, EpisodeSet.VALIDATION, 3),
            plain_return(tested, result, EpisodeSet.TEST, 3),
        ),
        rel=1e-4,
    )


def test_the_test_env_changes_no_weight():
    kwargs = {"sutton_barto_reward": True}
    whole = train("cartpole", **{"env.kwargs": kwargs})
    apart = train(
        "cartpole",
        train={"kwargs": kwargs},
        validation={"kwargs": kwargs},
        test={"wrappers": [times(2)]},
    )
    assert np.array_equal(whole.policy.weights, apart.policy.weights)
    assert whole.test_return <= 0 < apart.test_return


def test_sets_of_one_env_share_one_driver():
    same = "+train.kwargs.g=5.0", "+validation.kwargs.g=5.0"
    settings = compose("env=pendulum", "backend=gymnasium", *same)
    assert isinstance(experiment.Experiment(settings).open_driver(1), GymnasiumDriver)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test.kwargs.inputs": 2}, r"test.kwargs: the test env does not fit .*\(1,\).*\(2,\)"),
        ({"train.kwargs.inputs": 2}, "train.kwargs: the validation env does not fit"),
        ({"train.kwargs.wag": 2}, "train.kwargs: .* unexpected keyword argument 'wag'"),
        ({"test.wrappers": [{}]}, "Each of test.wrappers needs a _target_"),
        ({"test.wrapper": []}, "Did you mean test.wrappers"),
        (
            {"env.wrappers": [limit(2)], "test.wrappers": [{"_target_": TimeLimit}]},
            r"test.wrappers\[0\]: missing a required argument",
        ),
    ],
)
def test_errors_name_the_key_that_was_given(settings, message):
    with pytest.raises(UserError, match=message):
        train(**settings)


class Global(Steady):
    """The newest copy sets the wage of them all."""

    def __init__(self, wage):
        super().__init__()
        del self.wage
        Global.wage = wage


def test_envs_that_disturb_each_other_take_turns():
    result = train(Global, **{"env.kwargs.wage": 1}, train={"kwargs": {"wage": 5}})
    assert returns_of(result) == (10, 2, 2)


def test_objects_that_look_alike_are_different_envs():
    prices = np.zeros(5000), np.zeros(5000)
    prices[1][2500] = 1
    settings = compose().replace({"env.kwargs.prices": prices[0], "test.kwargs.prices": prices[1]})
    assert [env.kwargs["prices"].sum() for env in settings.distinct_envs] == [0, 1]


def test_each_env_has_its_own_panel_in_the_figure():
    figure = held_out_gap(train(train={"kwargs": {"wage": 100}}))
    drawn = [
        set(axes.get_legend_handles_labels()[1]) - {"switchover to NES"} for axes in figure.axes
    ]
    assert drawn == [{"train: best", "train: mean"}, {"validation", "test"}]
    assert figure.axes[0].get_title("left") == "Steady (with train.kwargs)"


def test_mixed_back_ends_give_the_same_weights_with_any_number_of_workers():
    settings = {"repeats": 2, "validation": {"wrappers": [times(3)]}}
    alone, shared = (train("cartpole", workers=count, **settings) for count in (1, 2))
    assert alone.backend == "compiled"
    assert np.array_equal(alone.policy.weights, shared.policy.weights)
    env, best = gymnasium.make("CartPole-v1"), replace(shared, repeats=(shared.saved_repeat,))
    assert best.validation_return == 3 * plain_return(env, best, EpisodeSet.VALIDATION, 3)


def test_trainings_that_share_a_driver_get_their_own_answers():
    settings = train(validation={"kwargs": {"wage": 4}}).settings
    trials = [experiment.Experiment(settings.replace({"budget.steps": n})) for n in (600, 1500)]
    with closing(RequestBatcher(trials[0].open_driver())) as batcher:
        for index, trial in enumerate(trials):
            batcher.add(index, trial.training(0))
        ended = finish_all([batcher], lambda: None)
    for _, repeat in ended.values():
        assert ({point.train_mean for point in repeat.curve}, repeat.validation_return) == ({2}, 8)


@pytest.mark.parametrize("name", ["train", "validation", "test"])
def test_a_worker_shares_a_driver_only_among_jobs_that_train_on_the_same_envs(name):
    changed = compose(f"+{name}.kwargs.gravity=-5")
    assert (_kind(changed) == _kind(compose())) == (name == "test")
