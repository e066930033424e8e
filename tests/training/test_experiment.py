"""Whole runs, on both back ends."""

import threading
from dataclasses import replace
from importlib.resources import files

import gymnasium
import numpy as np
import pytest
from scipy import stats

from evosearch.config.compose import compose
from evosearch.core.intervals import mean_interval, paired_difference, unpaired_difference
from evosearch.errors import UserError
from evosearch.policies.torch_policy import to_module
from evosearch.training import experiment

QUICK = ("env=cartpole", "budget.steps=20000", "validation.episodes=8", "test.episodes=3")


def test_the_defaults_solve_cartpole_in_gymnasium():
    result = experiment.run(compose("env=cartpole", "test.episodes=5"))
    assert (result.backend, result.test_return) == ("compiled", 500)

    policy, env = to_module(result.policy), gymnasium.make("CartPole-v1")
    observation, _ = env.reset(seed=1)
    for _ in range(500):
        observation, _, fell, _, _ = env.step(policy.act(observation))
        assert not fell


@pytest.mark.parametrize("backend", ["compiled", "gymnasium"])
def test_workers_never_change_the_weights(backend):
    one, three, other = (
        experiment.run(compose(*QUICK, f"backend={backend}", change), test=False).policy.sha256
        for change in ("workers=1", "workers=3", "seed=1")
    )
    assert one == three != other


def test_repeats_on_separate_cores_equal_those_in_turn_and_report_to_the_callers_thread():
    seen = []
    in_turn = experiment.run(compose(*QUICK, "repeats=3", "workers=1"), test=False)
    at_once = experiment.run(
        compose(*QUICK, "repeats=3", "workers=2"),
        test=False,
        on_progress=lambda progress: seen.append((threading.get_ident(), progress)),
    )
    assert at_once.policy.sha256 == in_turn.policy.sha256
    assert {thread for thread, _ in seen} == {threading.get_ident()}
    for index, repeat in enumerate(in_turn.repeats):
        *earlier, last = (p.point for _, p in seen if p.repeat == index)
        assert tuple(earlier) == repeat.curve[:-1]
        # Its validation may come later, once the next generation is found not to fit.
        final = repeat.curve[-1]
        if last.validation_return is None:
            last = replace(last, steps=final.steps, validation_return=final.validation_return)
        assert last == final


def test_a_repeat_does_not_depend_on_how_many_there_are():
    together = experiment.run(compose(*QUICK, "repeats=3", "workers=1"))
    fewer = experiment.run(compose(*QUICK, "repeats=2", "workers=1"))
    assert fewer.repeats[1].curve == together.repeats[1].curve != together.repeats[0].curve
    assert fewer.test_returns == together.test_returns[:2]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("policy.hidden=[1000,1000]", "nes.population_size=1000000"), "nes.population_size"),
        (("backend=compiled", "policy=gru"), "policy=gru"),
        (("backend=compiled", "env.id=FrozenLake-v1"), "no compiled task"),
    ],
)
def test_refuses_what_cannot_run(overrides, message):
    with pytest.raises(UserError, match=message):
        experiment.check(compose("env=cartpole", *overrides))


@pytest.mark.parametrize("path", sorted((files("evosearch.conf") / "experiment").glob("*.yaml")))
def test_a_recipe_sets_the_task_that_it_is_named_for(path):
    reference = "mountain_car" if path.stem == "reference_6" else "lunar_lander"
    task = path.stem.removesuffix("_best") if path.stem.endswith("_best") else reference
    assert compose(f"experiment={path.stem}").env.name == task


def test_intervals_agree_with_scipy():
    first, second = np.random.default_rng(0).normal([[0], [1]], [[1], [3]], (2, 6))
    for ours, theirs in (
        (mean_interval(first), stats.ttest_1samp(first, 0)),
        (paired_difference(first, second), stats.ttest_rel(first, second)),
        (
            unpaired_difference(first, second[1:]),
            stats.ttest_ind(first, second[1:], equal_var=False),
        ),
    ):
        assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval())
