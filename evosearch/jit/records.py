"""Tuples kept in a state, for what one stage of a solver hands on to the next.

A record is a number, or a tuple of records. A complex number takes two of the state's numbers, and
any other takes one.
"""

# mypy: allow-untyped-calls

import operator
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from evosearch.jit.simd import instruction


class Slot(NamedTuple):
    """Where a record starts, and an example that gives its type."""

    at: int
    like: Any


class Layout:
    """Hands out the places from `start` up to `stop`, one after another."""

    def __init__(self, start: int, stop: int) -> None:
        self._free, self._stop = start, stop

    def slot(self, like: Any) -> Slot:
        slot = Slot(self._free, like)
        self._free += _size(like)
        if self._free > self._stop:
            raise ValueError(f"The records need {self._free} places, and have {self._stop}.")
        return slot

    def number(self) -> int:
        return self.slot(0).at


def _size(record: Any) -> int:
    return sum(map(_size, record)) if isinstance(record, tuple) else 1 + np.iscomplexobj(record)


def _parts(kind: Any) -> list[Any]:
    if isinstance(kind, types.Complex):
        return [kind.underlying_float] * 2
    return list(getattr(kind, "types", ()))


def _places(context: Any, builder: Any, base: Any, slot: Any) -> Iterator[Any]:
    start = builder.add(base, builder.extract_value(slot, 0))
    return (builder.add(start, context.get_constant(types.intp, i)) for i in count())


@instruction
def load(typing: Any, state: Any, base: Any, slot: Any) -> Any:
    """(state, base, slot) -> the record at `base + slot.at`."""

    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        get = context.get_function(operator.getitem, state.dtype(state, types.intp))
        places = _places(context, builder, values[1], values[2])

        def read(kind: Any) -> Any:
            if parts := _parts(kind):
                members = [read(part) for part in parts]
                if isinstance(kind, types.Complex):
                    return cgutils.make_anonymous_struct(builder, members)
                return context.make_tuple(builder, kind, members)
            return context.cast(builder, get(builder, (values[0], next(places))), state.dtype, kind)

        return read(slot[1])

    return slot[1](state, types.intp, slot), write


@instruction
def store(typing: Any, state: Any, base: Any, slot: Any, record: Any) -> Any:
    """(state, base, slot, record)"""

    def write(context: Any, builder: Any, _: Any, values: Any) -> None:
        put = context.get_function(operator.setitem, types.void(state, types.intp, state.dtype))
        places = _places(context, builder, values[1], values[2])

        def spread(kind: Any, value: Any) -> None:
            if parts := _parts(kind):
                for index, part in enumerate(parts):
                    spread(part, builder.extract_value(value, index))
            else:
                number = context.cast(builder, value, kind, state.dtype)
                put(builder, (values[0], next(places), number))

        spread(slot[1], values[3])

    return types.void(state, types.intp, slot, slot[1]), write
