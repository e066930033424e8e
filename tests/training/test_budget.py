"""A budget is a limit, and `auto` sizes fit it."""

import re

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

import evosearch
from evosearch.config.compose import compose
from evosearch.errors import UserError
from evosearch.policies.normaliser import Normaliser
from evosearch.rollout.request import Outcome, Request
from evosearch.training import experiment
from evosearch.training.rationing import ration
from evosearch.training.sizes import AUTO, auto_sizes, shortened

QUICK = "workers=1", "test.episodes=1"


class Slow(gymnasium.Env):
    """It has no time limit, and ends by itself."""

    observation_space = action_space = Box(-1, 1, (1,))

    def __init__(self, length=1200):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.ones(1, np.float32), float(action[0]), self.time == self.length, False, {}


def slow(steps, **changes):
    env = {"env.id": None, "env.factory": Slow, "budget.steps": steps}
    return compose(*QUICK, "policy=linear").replace(env | changes)


@given(
    st.lists(st.integers(1, 300), min_size=1, max_size=30),
    st.integers(0, 4000),
    st.integers(0, 300),
    st.sampled_from([300, 10**18]),
)
def test_rationing_gives_whole_episodes_and_never_exceeds_its_room(lengths, room, longest, limit):
    lengths = np.array(lengths)
    request = Request.solo(np.zeros(1), np.arange(len(lengths)), Normaliser.identity(1), limit)
    work, played = ration(request, room, longest), 0
    try:
        part = next(work)
        while True:
            steps = np.minimum(lengths[part.seeds], part.max_steps)
            played += steps.sum()
            part = work.send(Outcome(steps / 2, steps, None))
    except StopIteration as end:
        outcome, used = end.value
    assert used == played <= room
    assert outcome.returns.tolist() == (lengths[: len(outcome.returns)] / 2).tolist()
    assert len(outcome.returns) == len(lengths) or room < 301 * len(lengths)


@given(
    env=st.sampled_from(["cartpole", "mountain_car"]),
    steps=st.integers(4_000, 150_000),
    switchover=st.sampled_from([0, 0.1, 0.6, 1]),
    seed=st.integers(0, 1000),
)
def test_default_sizes_spend_the_budget_to_within_a_tenth(env, steps, switchover, seed):
    changes = {"budget.steps": steps, "switchover": switchover, "seed": seed}
    result = experiment.run(compose(f"env={env}", *QUICK).replace(changes), test=False)
    assert result.env_steps <= 1.1 * steps
    assert result.env_steps >= (0.9 if steps > 40_000 else 0.5) * steps


@given(
    members=st.integers(6, 120),
    validation=st.integers(1, 200),
    starts=st.integers(1, 5),
    switchover=st.sampled_from([0, 0.3, 1]),
    seed=st.integers(0, 1000),
)
def test_sizes_that_are_too_large_cannot_overrun_it(members, validation, starts, switchover, seed):
    """CartPole's episodes grow twentyfold as it learns."""
    changes = {"de.population_size": members, "nes.population_size": members, "seed": seed}
    changes |= {"validation.episodes": validation, "nes.starts": starts, "switchover": switchover}
    settings = compose("env=cartpole", "budget.steps=6000", *QUICK).replace(changes)
    result = experiment.run(settings, test=False)
    assert result.env_steps <= 6600
    assert result.repeats[0].curve


def test_too_small_a_budget_is_refused_with_one_that_does():
    with pytest.raises(UserError, match=r"about 1,200 steps.* Set budget.steps=19200 or more"):
        experiment.check(slow(19_199))
    result = experiment.run(slow(19_200))
    assert result.env_steps <= 1.1 * 19_200
    assert result.validation_return == result.test_return > 0


def test_a_generation_larger_than_the_budget_is_refused_unless_the_budget_is_not_strict():
    large = compose("env=pendulum", "budget.steps=5000", "nes.population_size=40", *QUICK)
    with pytest.raises(
        UserError, match=r"budget.steps=32000 or more, or lower nes.population_size"
    ):
        experiment.check(large)
    assert experiment.run(large.replace({"budget.strict": False})).env_steps > 8000


def test_a_short_trial_keeps_a_budget_that_is_accepted():
    assert shortened(slow(400_000), 0.25).budget.steps == 100_000
    assert shortened(slow(30_000), 0.25).budget.steps == 19_200


@given(st.floats(1, 1e13), st.integers(1, 10**8))
def test_auto_sizes_are_valid_and_never_shrink_as_the_budget_grows(episodes, weights):
    sizes, larger = auto_sizes(episodes, weights), auto_sizes(2 * episodes, weights)
    assert compose().replace(sizes).flat().items() >= sizes.items()
    assert all(sizes[key] <= larger[key] for key in AUTO)


def test_sizes_follow_the_length_of_episodes_and_the_network():
    def members(length, **changes):
        settings = slow(500_000, **{"env.kwargs": {"length": length}}, **changes)
        return experiment.sized(settings).nes.population_size

    wide = {"name": "mlp", "hidden": [64, 64]}
    assert members(1200) < members(50) < members(50, policy=wide)


def test_the_stored_config_holds_the_numbers(tmp_path):
    run = evosearch.train(
        *QUICK, "budget.steps=30000", "nes.starts=2", env="cartpole", store=tmp_path
    )
    stored = run.result.settings.flat()
    assert all(isinstance(stored[key], int | float) for key in AUTO)
    assert stored["nes.starts"] == 2
    again = experiment.run(run.result.settings)
    assert again.policy.sha256 == run.result.policy.sha256


@pytest.mark.parametrize("size", ["nes.population_size=96", "nes.episodes=8"])
def test_the_budget_that_a_refusal_advises_buys_generations_of_nes(size):
    with pytest.raises(UserError) as refusal:
        experiment.check(compose("env=pendulum", "budget.steps=100", size))
    advice = re.search(r"Set (budget.steps=\d+)", str(refusal.value))[1]
    result = experiment.run(experiment.sized(compose("env=pendulum", advice, size, *QUICK)))
    assert [point.phase for point in result.repeats[0].curve].count("nes") >= 2


def test_a_first_generation_that_does_not_fit_records_only_real_scores():
    large = "de.population_size=64", "train.normalise=false", "budget.steps=10000"
    result = experiment.run(compose("env=pendulum", *large, *QUICK), test=False)
    assert result.env_steps <= 11_000
    assert not result.flat_repeats
    assert all(-3300 < point.train_mean < -300 for point in result.repeats[0].curve)


def test_an_env_without_a_time_limit_gets_its_whole_budget():
    settings = slow(20_000, **{"env.kwargs": {"length": 10}, "switchover": 0, "restarts": False})
    assert 20_000 <= experiment.run(settings, test=False).env_steps <= 22_000


def test_a_budget_of_generations_is_kept():
    result = experiment.run(compose("env=pendulum", "budget.generations=2", *QUICK), test=False)
    assert [point.phase for point in result.repeats[0].curve] == ["de", "nes"]
