"""A whole search on a plain noisy function, with no store, lease or process."""

from dataclasses import replace

import pytest

from evosearch.config.compose import Recipe
from evosearch.core import seeds
from evosearch.errors import UserError
from evosearch.tuning.scheduler import Scheduler, is_clearly_behind, stop_if_all_fail_alike
from evosearch.tuning.selection import select
from evosearch.tuning.space import read_space
from evosearch.tuning.trials import Trial

SEARCH = Recipe(("search=hybrid",)).search()
SCHEDULER = Scheduler(
    SEARCH, read_space({"x": "interval(0,1)"}), 0, [Trial(-1, {"x": 0.0}, "defaults")]
)


def noisy(params, seed, repeats):
    noise = seeds.generator(seed, repr(params)).normal(0, 0.02, repeats)
    return tuple(noise - abs(params["x"] - 0.7))


def tune(trials, total):
    while len(trials) < total:
        trial = SCHEDULER.next_trial(trials)
        scores, state = noisy(trial.params, 0, 3), "complete"
        if SCHEDULER.may_prune(trial) and is_clearly_behind(scores[:1], trials):
            scores, state = scores[:1], "pruned"
        trials = [*trials, replace(trial, state=state, scores=scores)]
    return trials


def test_a_search_finds_the_optimum_of_a_noisy_function_and_resumes_exactly():
    trials, trained = tune([], 25), {}

    def train(retrainings):
        trained.update({r.role: r.trial for r in retrainings})
        return [noisy(r.trial.params, r.seed, r.repeats) for r in retrainings]

    select(trials, SEARCH, 0, train)
    assert trained["winner"].params["x"] == pytest.approx(0.7, abs=0.05)
    assert trained["baseline"].reference == "defaults"
    assert {trial.state for trial in trials} == {"complete", "pruned"}
    assert tune(trials[:12], 25) == trials


def test_only_failures_of_one_kind_before_any_result_stop_a_search():
    alike = [Trial(n, {}, state="failed", reason=f"No port {n}.") for n in range(3)]
    with pytest.raises(UserError, match="No port 2"):
        stop_if_all_fail_alike(alike)
    stop_if_all_fail_alike(alike[:2])
    stop_if_all_fail_alike([*alike, Trial(3, {}, state="failed", reason="Another.")])
    stop_if_all_fail_alike([*alike, Trial(3, {}, state="complete", scores=(1,))])
