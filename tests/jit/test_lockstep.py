"""Loops over sets of lanes, against plain Python."""

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evosearch.dynamics.maths import ONE, jit
from evosearch.jit.functions import njit
from evosearch.jit.lockstep import each, episodes_of, every, in_turn
from evosearch.jit.simd import LANES
from evosearch.jit.vectors import VectorType


@jit
def collatz(state):
    x = state[0]
    state[0] = x / 2 if np.floor(x / 2) == x / 2 else 3 * x + 1
    state[1] += ONE
    return state[0] > ONE


@jit
def is_low(state):
    return state[0] < 5


@jit
def mark(state, value):
    state[2] = value


@pytest.fixture(scope="module", params=[(each, LANES), (in_turn, LANES), (each, 1)])
def count_steps(request):
    visit, lanes = request.param
    episodes = episodes_of(VectorType("state", numba.float32, range(1, 4), lanes, 1, True))

    @njit
    def run(scratch, bits):
        chosen = episodes(scratch, bits)
        busy = visit(chosen, collatz)
        visit(chosen - busy | visit(chosen, is_low), mark, 7)
        while busy:
            busy = visit(busy, collatz)

    return run, lanes


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(2, 26), min_size=LANES, max_size=LANES), st.integers(0, 2**LANES - 1))
def test_each_lane_loops_as_if_alone_and_the_others_are_untouched(count_steps, starts, bits):
    run, lanes = count_steps
    scratch = np.zeros((4, lanes), np.float32)
    scratch[1], bits = starts[:lanes], bits % 2**lanes
    expected = scratch.copy()
    for lane, x in enumerate(starts):
        while bits >> lane & 1 and x > 1:
            x = 3 * x + 1 if x % 2 else x // 2
            expected[1:, lane] = x, expected[2, lane] + 1, 7 * (starts[lane] in (2, 4, 6, 8))
    run(scratch, bits)
    np.testing.assert_array_equal(scratch, expected)


def test_every_writes_in_all_lanes_and_answers_only_for_its_own():
    episodes = episodes_of(VectorType("state", numba.float32, range(3), LANES, 1, True))

    @njit
    def run(scratch, bits):
        each(every(episodes(scratch, bits), collatz), mark, 7)

    scratch = np.zeros((3, LANES), np.float32)
    scratch[0] = [2, 6] * (LANES // 2)
    run(scratch, 0b0011)
    np.testing.assert_array_equal(scratch[0], [1, 3] * (LANES // 2))
    assert np.flatnonzero(scratch[2]).tolist() == [1]
