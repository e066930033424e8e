"""The real selection code on a synthetic task, where each setting's true mean is known."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pytest

from evosearch.config.compose import Recipe
from evosearch.core import seeds
from evosearch.core.intervals import Interval, mean_interval
from evosearch.errors import UserError
from evosearch.tuning.selection import challengers, select
from evosearch.tuning.trials import Trial, ranked

SEARCH = Recipe(("search=hybrid",)).search()
SIMULATIONS, TRIALS, NOISE = 500, 20, 20.0


def gaussian(generator):
    return generator.normal(0, NOISE)


def one_in_five_stuck(generator):
    """A stuck seed scores 100 less. The mean is still 0."""
    return generator.normal(20, 10) - 100 * (generator.random() < 0.2)


@dataclass
class Simulation:
    truth: float
    reported: Interval
    best_trials_luck: float
    gain_over_best_trial: float


def simulate(seed, noise):
    truths = seeds.generator(seed, "truths").normal(250, 10, TRIALS)

    def scores(number, run_seed, repeats):
        """As in training, one setting on one seed always scores the same."""
        generator = seeds.generator(run_seed, number)
        return tuple(truths[number] + noise(generator) for _ in range(repeats))

    trained = {}

    def train(retrainings):
        results = [scores(r.trial.number, r.seed, r.repeats) for r in retrainings]
        trained.update({r.role: (r, s) for r, s in zip(retrainings, results, strict=True)})
        return results

    tuning = seeds.derive(seed, "tuning")
    trials = [Trial(n, {"n": n}, None, "complete", scores(n, tuning, 3)) for n in range(TRIALS)]
    select(trials, SEARCH, seed, train)
    (winner, final), best = trained["winner"], ranked(trials)[0]
    truth, best_truth = truths[winner.trial.number], truths[best.number]
    return Simulation(truth, mean_interval(final), best.score - best_truth, truth - best_truth)


def coverage(simulations):
    return fmean(simulation.truth in simulation.reported for simulation in simulations)


def test_the_reported_score_is_unbiased_where_the_best_trials_is_not():
    simulations = [simulate(seed, gaussian) for seed in range(SIMULATIONS)]
    bias = mean_interval([s.reported.mean - s.truth for s in simulations])
    luck = mean_interval([s.best_trials_luck for s in simulations])
    gain = mean_interval([s.gain_over_best_trial for s in simulations])
    print(f"{bias=} {luck=} {gain=} coverage={coverage(simulations)}")
    assert 0 in bias
    assert luck.low > NOISE / 2
    assert gain.low > 0
    assert coverage(simulations) >= 0.9


def test_stuck_seeds_cost_the_coverage_that_the_docs_say():
    simulations = [simulate(seed, one_in_five_stuck) for seed in range(SIMULATIONS)]
    print(f"coverage={coverage(simulations)}")
    assert 0 in mean_interval([s.reported.mean - s.truth for s in simulations])
    assert np.isclose(coverage(simulations), 0.76, atol=0.05)


def complete(*scores):
    return [Trial(n, {"n": n}, None, "complete", (score,)) for n, score in enumerate(scores)]


def run(trials, outcomes):
    calls = []

    def train(retrainings):
        calls.extend(retrainings)
        return [outcomes[r.trial.number] for r in retrainings]

    select(trials, SEARCH, 0, train)
    return calls


def test_winner_and_baseline_share_held_out_seeds():
    outcomes = {0: [1], 1: [], 2: [3], 3: [2], 4: [0]}
    *finalists, winner, baseline = run(complete(0, 9, 8, 7), outcomes)
    assert (winner.trial.number, baseline.trial.number) == (2, 0)
    assert winner.seed == baseline.seed
    assert len({finalist.seed for finalist in finalists} | {winner.seed}) == 2
    extended = run(complete(0, 9, 8, 7, 1), outcomes)
    assert not {call.seed for call in extended} & {finalists[0].seed, winner.seed}


def test_the_defaults_win_a_tie_and_are_then_trained_once():
    calls = run(complete(5, 5), {0: [5], 1: [5]})
    assert [(call.role, call.trial.number) for call in calls[2:]] == [("winner", 0)]


def test_no_winner_is_an_error():
    with pytest.raises(UserError, match="Every finalist failed"):
        run(complete(1, 2), {0: [], 1: []})


def test_finalists_are_complete_and_distinct():
    trials = [*complete(0, 5), Trial(2, {"n": 1}, None, "complete", (5,))]
    trials.append(Trial(3, {"n": 3}, None, "pruned", (9,)))
    assert [trial.number for trial in challengers(trials, 3)] == [1]
