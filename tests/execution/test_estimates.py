import pytest

from evosearch.execution.estimates import TimeEstimate


def test_a_time_limit_costs_held_out_seeds_down_to_three():
    estimate = TimeEstimate(cores=2)
    estimate.record("one", 100.0)
    assert estimate.ending(6) == pytest.approx(12 / 2 * 100, rel=0.02)
    assert [estimate.final_repeats(6, seconds) for seconds in (700, 450, 0)] == [6, 4, 3]
