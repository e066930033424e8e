import numpy as np
import pytest
from scipy import stats

from evosearch.dynamics.draws import draw, episode_key
from evosearch.dynamics.maths import clip, jit, sincos, tanh, wrap_angle


@jit
def fill_functions(inputs, table):
    for i, x in enumerate(inputs):
        table[0, i], table[1, i] = sincos(x)
        table[2, i], table[3, i], table[4, i] = tanh(x), wrap_angle(x), clip(x, -1.0, 2.0)


def functions_of(inputs):
    table = np.empty((5, len(inputs)), np.float32)
    fill_functions(inputs.astype(np.float32), table)
    return table


def test_functions_are_as_accurate_as_they_say():
    x = np.concatenate([np.linspace(-1000, 1000, 200_001), np.linspace(-10, 10, 200_001)])
    x = x.astype(np.float32).astype(np.float64)
    sine, cosine, squashed, wrapped, clipped = functions_of(x)
    assert np.abs(sine - np.sin(x)).max() < 2e-7
    assert np.abs(cosine - np.cos(x)).max() < 2e-7
    assert np.abs(squashed - np.tanh(x)).max() < 4e-7
    assert np.abs(np.exp(1j * wrapped) - np.exp(1j * x)).max() < 1e-4
    assert np.abs(wrapped).max() < np.pi + 1e-3
    assert np.array_equal(clipped, x.clip(-1, 2))


def test_nan_stays_nan_and_tanh_saturates():
    assert np.isnan(functions_of(np.array([np.nan]))).all()
    assert functions_of(np.array([-np.inf, 1e30]))[2] == pytest.approx([-1, 1], abs=4e-7)


@jit
def fill_draws(table):
    for seed, step, slot in np.ndindex(table.shape):
        table[seed, step, slot] = draw(episode_key(seed), step, slot)


def test_draws_are_uniform_and_unrelated_to_their_neighbours():
    table = np.empty((60, 60, 60))
    fill_draws(table)
    assert 0 <= table.min() < table.max() < 1
    assert stats.kstest(table.ravel(), "uniform").pvalue > 0.001
    for shift in (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, -1, 0), (0, 1, -1), (1, 0, -1):
        neighbours = np.roll(table, shift, (0, 1, 2))
        assert abs(np.corrcoef(table.ravel(), neighbours.ravel())[0, 1]) < 0.01
