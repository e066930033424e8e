"""The choice of a winner and its interval, on a function whose true means are known."""

from statistics import fmean

import pytest
from noisy_functions import SPACE, START, gaussian, one_in_five_stuck, search

from evosearch.core import seeds
from evosearch.core.intervals import mean_interval
from evosearch.tuning.selection import choose
from evosearch.tuning.trials import Trial, ranked

SIMULATIONS = 300


def truth(params):
    return 250 - 100 * (params["a"] - 0.7) ** 2 + 15 * params["b"]


def simulate(seed, noise):
    trials = search(truth, noise, seed, sampler="random")
    choice, best = choose(SPACE, trials), ranked(trials)[0]
    mean, held_out = truth(trials[choice.winner].params), seeds.generator(seed, "final")
    scores = [mean + noise(held_out) for _ in range(6)]
    interval = mean_interval(scores, choice.noise)
    return {
        "covered": mean in interval,
        "covered by a plain t interval": mean in mean_interval(scores),
        "width": interval.high - interval.low,
        "bias": interval.mean - mean,
        "luck of the best score": best.score - truth(best.params),
        "gain over the best score": mean - truth(best.params),
    }


@pytest.mark.parametrize("noise", [gaussian, one_in_five_stuck])
def test_the_winner_beats_the_luckiest_trial_and_its_interval_holds_the_truth(noise):
    rows = [simulate(seed, noise) for seed in range(SIMULATIONS)]
    figures = {name: mean_interval([row[name] for row in rows]) for name in rows[0]}
    print({name: round(figure.mean, 3) for name, figure in figures.items()})
    assert figures["covered"].mean >= 0.9
    assert abs(figures["bias"].mean) < 0.1 * figures["luck of the best score"].mean
    if noise is gaussian:
        assert figures["gain over the best score"].low > 0
        assert figures["width"].mean < 50  # a plain t interval's is 40
    else:
        assert figures["covered by a plain t interval"].mean < 0.8


def test_the_mean_counts_and_not_the_median():
    """Raising `a` adds 20 to most trainings, and makes two in five lose 100."""

    def risk(generator, params):
        return (
            generator.normal(0, 3)
            + params["a"] * 20
            - 100 * (generator.random() < 0.4 * params["a"])
        )

    studies = [search(lambda _: 0, risk, seed, total=100, sampler="random") for seed in range(20)]
    assert fmean(trials[choose(SPACE, trials).winner].params["a"] for trials in studies) < 0.45


def complete(*rows):
    return [Trial(n, START | params, None, "complete", (s,)) for n, (params, s) in enumerate(rows)]


def test_the_defaults_win_a_tie_and_when_they_are_trained_again():
    assert choose(SPACE, complete(({}, 5), ({"a": 0.9}, 5), ({"b": 0.1}, 5))).winner == 0
    assert choose(SPACE, complete(({}, 5), ({"a": 0.9}, 1), ({}, 9))).winner == 0
    assert choose(SPACE, complete(({}, 5))).winner == 0


def test_a_failed_trial_never_wins_and_one_from_outside_the_space_can():
    trials = complete(({}, 0), ({"e": "other"}, 9), ({"a": "auto"}, 1))
    trials.append(Trial(3, START | {"b": 0.5}, state="failed"))
    choice = choose(SPACE, trials)
    assert (choice.winner, choice.trials, choice.expected[3]) == (1, 4, None)


def test_a_short_trainings_low_score_is_put_down_to_its_budget():
    full = complete(*(({"a": a / 10}, 100 + 10 * a) for a in (0, 1, 2, 3, 4)))
    short = [
        Trial(5 + n, START | {"a": a / 10}, None, "complete", (10 * a,), share=0.5)
        for n, a in enumerate((0, 2, 4, 6, 8))
    ]
    assert choose(SPACE, full + short).winner > 7
