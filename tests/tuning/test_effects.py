"""What the report says of each key, on functions whose effects are known."""

import os

import pytest
from noisy_functions import SPACE, START, gaussian, one_in_five_stuck, search

from evosearch.tuning.effects import effects
from evosearch.tuning.space import read_space

DRAWS = int(os.environ.get("EVOSEARCH_TEST_DRAWS", 20))


def truth(params):
    """Over its range, `a` moves it by 200, `b` by 100, and `c` and `d` not at all."""
    return 200 * params["a"] - 400 * (params["b"] - 0.5) ** 2


@pytest.mark.parametrize(("deviation", "ranked_keys"), [(10, "ab"), (20, "a")])
def test_keys_are_ranked_by_their_true_effects(deviation, ranked_keys):
    """With more noise, 40 trials still find the key that matters most, but not always the next."""

    def noise(generator, _):
        return generator.normal(0, deviation)

    found = [effects(SPACE, search(truth, noise, seed)) for seed in range(DRAWS)]
    orders = ["".join(effect.key for effect in each) for each in found]
    right = {keys: sum(order.startswith(keys) for order in orders) for keys in ("a", "ab")}
    false = sum(any(e.is_clear for e in each if e.key in "cd") for each in found)
    print(f"Of {DRAWS}, ranked rightly: {right}; a claim for c or d: {false}")
    assert right[ranked_keys] >= 0.9 * DRAWS
    assert false <= 0.1 * DRAWS


@pytest.mark.parametrize("noise", [gaussian, one_in_five_stuck])
def test_pure_noise_seldom_gets_a_claim(noise):
    found = [effects(SPACE, search(lambda _: 0, noise, seed)) for seed in range(DRAWS)]
    claims = sum(any(effect.is_clear for effect in each) for each in found)
    print(f"claims: {claims} of {DRAWS}")
    assert claims <= 0.1 * DRAWS


def test_sizes_are_in_the_scores_units_with_a_good_range_and_an_edge():
    a, b, *_ = effects(SPACE, search(truth, gaussian, 0, total=150, sampler="random"))
    assert a.low < 200 < a.high < 250
    assert b.low < 100 < b.high < 150
    assert b.good[0] < 0.5 < b.good[-1]
    assert 0.15 < b.good[0] < b.good[-1] < 0.85
    assert b.edge is None
    assert effects(SPACE, search(truth, gaussian, 0))[0].edge == "high"


def test_a_choice_names_its_good_options_and_a_constant_score_has_no_effect():
    space = read_space({"a": "interval(0,1)", "net": [[8], [16], [32, 32]]})
    start = {"a": 0.4, "net": [8]}
    trials = search(lambda p: 100 * len(p["net"]), gaussian, 0, space=space, start=start)
    net, a = effects(space, trials)
    assert (net.key, net.good, net.is_clear, a.is_clear) == ("net", [[32, 32]], True, False)
    flat = search(lambda _: 500, lambda *_: 0, 0, start=START)
    assert not any(effect.is_clear for effect in effects(SPACE, flat))
    assert effects(SPACE, flat[:5]) == []
