"""The vectors that a task's functions are given: one lane of some rows of the scratch array.

Their place and length are part of their type, so a constant index costs nothing to check. A wrong
index is noted in the lane's FAULT row: raising would keep the task out of SIMD lanes.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from evosearch.jit.simd import instruction

FAULT = 0
"""Zero, or the code of a vector that was indexed out of range."""
SPILL = 1
"""Where an index out of range reads and writes."""


class VectorType(types.Type):
    def __init__(
        self, name: str, dtype: Any, rows: range, lanes: int, code: int, writable: bool
    ) -> None:
        self.dtype, self.rows, self.lanes = dtype, rows, lanes
        self.code, self.writable = code, writable
        super().__init__(f"{name} {dtype}[{rows.start}:{rows.stop}:{lanes}]")


@register_model(VectorType)
def _point_at_the_lanes_first_row(manager: Any, vector: VectorType) -> Any:
    pointer = manager.lookup(vector.dtype).get_data_type().as_pointer()
    return models.PrimitiveModel(manager, vector, pointer)


@cache  # Numba keeps every intrinsic for good.
def view_of(vector: VectorType) -> Callable[..., Any]:
    """A compiled function: (scratch, lane) -> this vector of that lane."""

    @instruction
    def view(typing: Any, scratch: Any, lane: Any) -> Any:
        def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
            data = context.make_array(scratch)(context, builder, values[0]).data
            return builder.gep(data, [values[1]], inbounds=True)

        return vector(scratch, types.intp), write

    return view


def _is_indexing(vector: Any, index: Any) -> bool:
    return isinstance(vector, VectorType) and isinstance(index, types.Integer | types.IntEnumMember)


@type_callable(operator.getitem)
def _type_of_read(_: Any) -> Any:
    return lambda vector, index: vector.dtype if _is_indexing(vector, index) else None


@type_callable(operator.setitem)
def _type_of_write(_: Any) -> Any:
    def result(vector: Any, index: Any, value: Any) -> Any:
        is_number = isinstance(value, types.Float | types.Integer | types.Boolean)
        return types.void if _is_indexing(vector, index) and vector.writable and is_number else None

    return result


@type_callable(len)
def _type_of_length(_: Any) -> Any:
    return lambda vector: types.intp if isinstance(vector, VectorType) else None


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector, lane = signature.args[0], values[0]
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    number = index.type
    first, length = vector.rows.start, number(len(vector.rows))
    from_the_end = builder.icmp_signed("<", index, number(0))
    index = builder.select(from_the_end, builder.add(index, length), index)
    outside = builder.icmp_unsigned(">=", index, length)
    with builder.if_then(outside, likely=False):
        fault = builder.gep(lane, [number(FAULT * vector.lanes)], inbounds=True)
        builder.store(context.get_constant(vector.dtype, vector.code), fault)
    row = builder.select(outside, number(SPILL), builder.add(index, number(first)))
    return builder.gep(lane, [builder.mul(row, number(vector.lanes))], inbounds=True)


@lower_builtin(operator.getitem, VectorType, types.Any)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values))


@lower_builtin(operator.setitem, VectorType, types.Any, types.Any)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = context.cast(builder, values[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, _address(context, builder, signature, values))
    return context.get_dummy_value()


@lower_builtin(len, VectorType)
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.get_constant(types.intp, len(signature.args[0].rows))
