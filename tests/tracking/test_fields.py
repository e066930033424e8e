import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evosearch.core.secrets import redact
from evosearch.results.training import mean_series
from evosearch.tracking.fields import as_key, as_text
from evosearch.tracking.metrics import MAX_POINTS

KEYS = st.text(max_size=300) | st.text("a./ [", max_size=6)


@given(KEYS, KEYS)
def test_mlflow_accepts_every_key_and_keys_stay_apart(first, second):
    from mlflow.utils.validation import _validate_param

    _validate_param(as_key(first), as_text(second))
    assert (as_key(first) == as_key(second)) == (first == second)


@given(st.text("abcXYZ019!$%&'()*+,;=:@/?#", min_size=1))
def test_any_password_is_hidden(password):
    text = f"cannot reach 'postgresql+psycopg://ada:x{password}@host:5432/db' again"
    assert redact(text) == "cannot reach 'postgresql+psycopg://ada:***@host:5432/db' again"


def test_passwords_without_a_user_or_in_a_query_are_hidden():
    assert redact("redis://:123456@host") == "redis://:***@host"
    assert redact("mysql://host/db?user=a&password=b&x=1").endswith("?user=a&password=***&x=1")


@pytest.mark.parametrize(
    "text",
    [
        "http://localhost:5000/#/a@b",
        "ssh://git@host:22/x.git",
        "http://[::1]:5000/@me",
        '["http://localhost:5000","ada@example.org"]',
        "mod:Env-v0 and ada@example.org",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


@given(st.lists(st.sets(st.integers(1, 10**9), max_size=200), min_size=1, max_size=4))
def test_the_mean_of_lines_is_the_mean_line_wherever_they_were_sampled(grids):
    sampled = [np.array(sorted(grid | {1, 10**9}), float) for grid in grids]
    steps, values = mean_series(((at, slope * at) for slope, at in enumerate(sampled)), MAX_POINTS)
    assert len(steps) <= MAX_POINTS
    assert (steps[0], steps[-1]) == (1, 10**9)
    assert np.all(np.diff(steps) > 0)
    assert values == pytest.approx(steps * (len(grids) - 1) / 2)
