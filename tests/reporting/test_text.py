import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evosearch.reporting import text


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([10_000.05, 10_000.4, 10_000], ["10,000.05", "10,000.4", "10,000"]),
        ([277.71, 95.321, 277.74, 277.71], ["277.71", "95.32", "277.74", "277.71"]),
        ([1e9 + 0.001, 1e9 + 0.002], ["1,000,000,000.001", "1,000,000,000.002"]),
        ([2.00001e-9, 2.00002e-9, 0], ["2.00001e-09", "2.00002e-09", "0"]),
        ([0.1 + 0.2, 0.3], ["0.3000", "0.3000"]),
        ([1e6 + 1e-9, 1e6], ["1,000,000", "1,000,000"]),
        ([None, math.nan, -math.inf, 1e20], ["-", "-", "-", "1.000e+20"]),
    ],
)
def test_scores_have_the_digits_that_tell_them_apart(values, shown):
    assert text.scores(values) == shown


def test_a_large_score_keeps_its_fraction_when_shown_alone():
    assert (text.score(10_000.05), text.score(10_000.4, "+")) == ("10,000.05", "+10,000.4")


@given(st.integers(-12, 20), st.integers(1, 7), st.sets(st.integers(-99, 99), min_size=2))
def test_printed_scores_keep_their_order(power, digits, offsets):
    values = [10.0**power * (1 + offset * 10.0 ** -(digits + 2)) for offset in sorted(offsets)]
    printed = [float(cell.replace(",", "")) for cell in text.scores(values)]
    assert printed == sorted(set(printed))


def test_a_table_tells_the_scores_of_each_column_apart():
    table = text.Table(["a", "b"], [[1.00001, 2.5], [1.00002, "failed"], [None, 7.0]])
    assert table.rows == [["1.00001", "2.500"], ["1.00002", "failed"], ["-", "7.000"]]
