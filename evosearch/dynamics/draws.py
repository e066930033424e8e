"""Random numbers as a hash of (episode seed, step, slot), so the order of calls cannot matter."""

import numpy as np

from evosearch.dynamics.maths import Number, jit

# The constants of SplitMix64.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_DRAW_BITS = 24  # all that a float32 holds, so a draw never rounds up to 1
_DRAW_UNIT = np.float32(2.0**-_DRAW_BITS)


@jit
def _mix(x: Number) -> Number:
    x = (x ^ (x >> np.uint64(30))) * _FIRST
    x = (x ^ (x >> np.uint64(27))) * _SECOND
    return x ^ (x >> np.uint64(31))


@jit
def episode_key(seed: Number) -> Number:
    return np.int64(_mix(np.uint64(seed) + _GOLDEN))


@jit
def draw(key: Number, step: Number, slot: Number) -> Number:
    """Uniform in [0, 1). Step 0 is the reset."""
    counter = np.uint64((step << 32) + slot)
    bits = _mix(np.uint64(key) + counter * _GOLDEN) >> np.uint64(64 - _DRAW_BITS)
    return np.float32(np.int32(bits)) * _DRAW_UNIT
