"""One score for a trial that trains on several envs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evosearch.config.compose import Recipe
from evosearch.tuning.pooling import pooled
from evosearch.tuning.scheduler import Scheduler
from evosearch.tuning.selection import choose
from evosearch.tuning.space import read_space
from evosearch.tuning.trials import Trial

ENVS = ["a", "b"]


def parts_of(table):
    return [
        Trial(number, {"x": number}, state="complete", scores=(score,), env=env)
        for number, row in enumerate(table)
        for env, score in zip(ENVS, row, strict=True)
    ]


def scores_of(parts):
    return [trial.score for trial in pooled(parts, ENVS)]


def test_each_envs_worst_counts_0_and_its_best_1():
    assert scores_of(parts_of([(10, -300), (30, -500), (15, -100)])) == [0.25, 0.5, 0.625]


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1, max_size=6))
def test_the_units_of_an_env_do_not_matter(table):
    rescaled = [(a, 1e6 * b - 5e7) for a, b in table]
    assert scores_of(parts_of(rescaled)) == pytest.approx(scores_of(parts_of(table)))


def test_a_trial_counts_only_once_every_env_has_finished_it():
    parts = parts_of([(0, 0), (1, 2), (50, 50), (60, 60), (70, 70)])[:-1]
    parts[5] = replace(parts[5], state="failed", scores=(), reason="It broke.")
    parts[7] = replace(parts[7], state="running", scores=())
    trials = pooled(parts, ENVS)
    assert [t.state for t in trials] == ["complete", "complete", "failed", "running", "killed"]
    assert [t.scores for t in trials] == [(0,), (1,), (), (), ()]
    assert trials[2].reason == "On b: It broke."


def test_the_winner_suits_both_envs_though_one_has_far_larger_scores():
    space, rng = read_space({"x": "interval(0,1)"}), np.random.default_rng(0)
    search = Recipe(("search=custom", "search.envs=[a,b]", "search.sampler=random")).search()
    scheduler, parts = Scheduler(search, space, 0), []
    for _ in range(60):
        part = scheduler.next_part(parts)
        top, unit = {"a": (0.2, 1), "b": (0.8, 1000)}[part.env]
        score = unit * (rng.normal(0, 0.01) - (part.params["x"] - top) ** 2)
        parts.append(replace(part, state="complete", scores=(score,)))
    assert [part.params for part in parts[::2]] == [part.params for part in parts[1::2]]
    trials = pooled(parts, ENVS)
    assert trials[choose(space, trials).winner].params["x"] == pytest.approx(0.5, abs=0.1)
