import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from evosearch.core.arrays import highest, lowest


@given(arrays(st.sampled_from([np.float64, np.int64]), st.integers(1, 40)))
def test_extremes_are_numpys_own_as_python_numbers(values):
    found = lowest(values), highest(values)
    np.testing.assert_array_equal(found, (values.min(), values.max()))
    assert {type(number) for number in found} <= {int, float}
