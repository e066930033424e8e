"""Whole searches on a plain noisy function, with no store, lease or process."""

from dataclasses import replace
from statistics import fmean

import pytest
from noisy_functions import SEARCH, SPACE, gaussian, search

from evosearch.errors import UserError
from evosearch.tuning.scheduler import Scheduler, stop_if_all_fail_alike
from evosearch.tuning.selection import choose
from evosearch.tuning.trials import Trial, ranked

SCHEDULER = Scheduler(SEARCH, SPACE, 0)


def truth(params):
    return -300 * sum((value - 0.65) ** 2 for value in params.values())


def test_half_the_trials_find_more_than_the_best_score_of_tpe():
    ours = [search(truth, gaussian, seed, total=20) for seed in range(10)]
    theirs = [search(truth, gaussian, seed, sampler="tpe") for seed in range(10)]
    found = fmean(truth(trials[choose(SPACE, trials).winner].params) for trials in ours)
    assert found > fmean(truth(ranked(trials)[0].params) for trials in theirs) - 5


def test_a_search_resumes_exactly_and_trains_its_favourites_again():
    trials = search(truth, gaussian, 0, total=120)
    assert search(truth, gaussian, 0, total=120, trials=trials[:105]) == trials
    assert search(truth, gaussian, 0, total=12, trials=trials[:5]) == trials[:12]
    assert 90 < len({trial.key for trial in trials}) < 120


def test_trials_that_run_side_by_side_differ():
    trials = search(truth, gaussian, 0, total=12)
    for _ in range(10):
        trials.append(SCHEDULER.next_trial(trials))
    assert len({trial.key for trial in trials[12:]}) == 10


def test_trials_are_shortened_only_where_halves_rank_alike_or_time_is_short():
    trials = search(truth, gaussian, 0, total=13)
    alike = [replace(trial, halfway=trial.score - 50) for trial in trials]
    unlike = [replace(trial, halfway=trial.number % 3) for trial in trials]
    assert [SCHEDULER.share(alike[:count]) for count in (11, 12, 13)] == [1, 1, 0.5]
    assert SCHEDULER.share(unlike) == SCHEDULER.share(trials) == 1
    assert [SCHEDULER.share(trials[:2], affordable) for affordable in (10, 5, 2)] == [1, 0.5, 0.25]
    pareto = replace(SCHEDULER, search=SEARCH.replace({"objective": "pareto"}))
    assert pareto.share(alike, affordable=0) == 1
    fixed = replace(SCHEDULER, search=SEARCH.replace({"trial_share": 0.7}))
    assert fixed.next_trial(alike, affordable=1).share == 0.7


def test_only_failures_of_one_kind_before_any_result_stop_a_search():
    alike = [Trial(n, {}, state="failed", reason=f"No port {n}.") for n in range(3)]
    with pytest.raises(UserError, match="No port 2"):
        stop_if_all_fail_alike(alike)
    stop_if_all_fail_alike(alike[:2])
    stop_if_all_fail_alike([*alike, Trial(3, {}, state="failed", reason="Another.")])
    stop_if_all_fail_alike([*alike, Trial(3, {}, state="complete", scores=(1,))])
    stop_if_all_fail_alike([Trial(0, {}), *alike])
