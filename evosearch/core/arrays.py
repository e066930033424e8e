"""Names for the array types that cross package borders, and quick extremes of small arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]


def highest(values: NDArray[Any]) -> Any:
    """`values.max()` as a Python number. For one generation's values it is four times as fast."""
    return values.item(values.argmax())


def lowest(values: NDArray[Any]) -> Any:
    return values.item(values.argmin())
