"""Tuples kept in a state."""

from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evosearch.jit.functions import njit
from evosearch.jit.records import Layout, load, store
from evosearch.jit.vectors import VectorType, view_of


class Sample(NamedTuple):
    flag: bool
    points: tuple
    count: int
    size: float


def sample(flag, a, b, c, d, count, size):
    points = np.complex64(complex(a, b)), np.complex64(complex(c, d))
    return Sample(flag, points, np.int32(count), np.float32(size))


LAYOUT = Layout(1, 9)
SAMPLE, AFTER = LAYOUT.slot(sample(False, *[0] * 6)), LAYOUT.number()
view = view_of(VectorType("state", numba.float32, range(2, 14), 1, 1, True))


@njit
def round_trip(scratch, base, record):
    store(view(scratch, 0), base, SAMPLE, record)
    return load(view(scratch, 0), base, SAMPLE)


FLOATS = st.floats(width=32, allow_nan=False)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.tuples(st.booleans(), *[FLOATS] * 4, st.integers(-99, 99), FLOATS), st.integers(0, 3))
def test_a_record_fills_its_own_places_in_order_and_comes_back(numbers, base):
    scratch = np.full((14, 1), 0.5, np.float32)
    expected = scratch.copy()
    expected[2 + base + SAMPLE.at : 2 + base + AFTER, 0] = numbers
    assert round_trip(scratch, base, sample(*numbers)) == sample(*numbers)
    np.testing.assert_array_equal(scratch, expected)


def test_a_layout_refuses_what_does_not_fit():
    with pytest.raises(ValueError, match="need 3 places, and have 2"):
        Layout(0, 2).slot((1j, 1))
