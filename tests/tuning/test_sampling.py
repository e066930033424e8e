import math
from dataclasses import replace
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evosearch.config.compose import Recipe
from evosearch.results.training import Point, Repeat
from evosearch.tuning.objectives import Objective
from evosearch.tuning.samplers import propose
from evosearch.tuning.space import read_space
from evosearch.tuning.trials import Trial, pareto_front, ranked

SEARCH = Recipe(("search=hybrid",)).search()
SPACE = read_space({"x": "interval(0,1)", "y": "tag(log,interval(1e-4,1))", "kind": ["a", "b"]})


def distance(params):
    return math.hypot(params["x"] - 0.8, (math.log10(params["y"]) + 3) / 4)


def history(sampler, count, seed=0):
    search, trials = SEARCH.replace({"sampler": sampler}), []
    for _ in range(count):
        trial = propose(SPACE, search, trials, seed)
        assert all(dimension.holds(trial.params[dimension.key]) for dimension in SPACE)
        trials.append(replace(trial, state="complete", scores=(-distance(trial.params),)))
    return trials


@pytest.mark.parametrize(
    ("sampler", "count"), [("noise_aware", 40), ("tpe", 50), ("cmaes", 80), ("gp", 18)]
)
def test_samplers_close_in_on_the_optimum(sampler, count):
    late = median(distance(trial.params) for trial in history(sampler, count)[-count // 4 :])
    by_chance = median(distance(trial.params) for trial in history("random", 200))
    assert late < by_chance / 2


@pytest.mark.parametrize("sampler", ["tpe", "cmaes", "random"])
def test_a_proposal_depends_only_on_the_seed_and_the_trials_so_far(sampler):
    trials, search = history(sampler, 16), SEARCH.replace({"sampler": sampler})
    assert propose(SPACE, search, trials[:15], 0).params == trials[15].params
    assert propose(SPACE, search, trials[:15], 1).params != trials[15].params
    assert len({trial.params["x"] for trial in trials}) == 16


@pytest.mark.parametrize("sampler", ["noise_aware", "tpe", "gp"])
def test_models_take_partial_failed_running_and_literal_trials(sampler):
    trials = [replace(trial, steps_to_threshold=trial.number) for trial in history("random", 16)]
    trials[0] = replace(trials[0], params={"x": "auto", "y": 0.1, "kind": "a"})
    trials[1] = replace(trials[1], params={"kind": "a"})
    trials[2] = Trial(2, trials[2].params, state="failed")
    trials[3] = Trial(3, trials[3].params)
    search = SEARCH.replace({"sampler": sampler, "objective": "pareto"})
    assert propose(SPACE, search, trials, 0).params.keys() == {"x", "y", "kind"}


def test_complete_trials_rank_before_pruned_ones_whatever_their_score():
    states = [("failed", ()), ("pruned", (9,)), ("complete", (1, 1)), ("complete", (2, 2))]
    trials = [Trial(number, {}, None, *state) for number, state in enumerate(states)]
    assert [trial.number for trial in ranked(trials)] == [3, 2, 1, 0]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=12))
def test_the_front_is_what_nothing_dominates(points):
    trials = [Trial(n, {}, None, "complete", (a,), b) for n, (a, b) in enumerate(points)]
    undominated = {
        n
        for n, (a, b) in enumerate(points)
        if not any(c >= a and d <= b and (c, d) != (a, b) for c, d in points)
    }
    assert {trial.number for trial in pareto_front(trials)} == undominated


def test_objectives_on_a_known_curve():
    values = {100: 0.0, 150: None, 200: 10.0, 400: 10.0}
    curve = tuple(Point(0, steps, "nes", 0, 0, value) for steps, value in values.items())
    repeats = [Repeat(0, curve, 400, 1.0, 10.0)]
    assert Objective("return", None).metrics(repeats) == {"objective": 10}
    assert Objective("auc", None).scores(repeats) == ((100 * 5 + 200 * 10) / 400,)
    assert Objective("return", None).halfway(repeats) == 10
    assert Objective("pareto", 5).steps_to_threshold(repeats) == 200
    assert Objective("pareto", 11).steps_to_threshold(repeats) == 400


def test_a_trial_comes_back_whole_from_its_job():
    (trial,) = history("cmaes", 1)
    trial = replace(trial, state="killed", scores=(), share=0.25)
    assert trial.position
    assert Trial.of(trial.job) == trial
