import pytest

from evosearch.config.compose import Recipe
from evosearch.execution.estimates import TimeEstimate

SEARCH = Recipe(("search=hybrid",)).search()


def test_a_time_limit_costs_finalists_and_their_seeds_but_never_the_winners():
    search = SEARCH.replace({"finalists": 3, "selection_repeats": 4, "final_repeats": 6})
    estimate = TimeEstimate(cores=2)
    estimate.record("one", 100.0)
    assert estimate.ending(search) == pytest.approx((16 + 12) / 2 * 100, rel=0.02)
    fits = [estimate.fitted(search, seconds) for seconds in (2000, 1250, 850, 0)]
    sizes = [(fit.finalists, fit.selection_repeats, fit.final_repeats) for fit in fits]
    assert sizes == [(3, 4, 6), (2, 4, 6), (1, 2, 6), (1, 1, 6)]
