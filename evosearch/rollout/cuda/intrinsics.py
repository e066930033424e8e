"""What Numba lacks for a GPU thread's code. All of it compiles for the CPU too."""

# mypy: allow-untyped-calls

from collections.abc import Callable, Sequence
from typing import Any

import numba
from numba import types
from numba.core import cgutils

from evosearch.jit.internals import array_at
from evosearch.jit.simd import instruction


def row_reader(dtype: Any, length: int) -> Callable[..., Any]:
    """A compiled function: (address of a matrix, index) -> that row."""

    @instruction
    def row(typing: Any, address: Any, index: Any) -> Any:
        kind = types.Array(numba.from_dtype(dtype), 1, "C")

        def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
            matrix = builder.inttoptr(values[0], context.get_data_type(kind.dtype).as_pointer())
            data = builder.gep(matrix, [builder.mul(values[1], values[1].type(length))])
            return array_at(context, builder, kind, data, (length,))

        return kind(types.int64, types.int64), write

    return row


def column_maker(dtype: Any, rows: int, offset: int | None = None) -> Callable[..., Any]:
    """A compiled function: (address) -> a (rows, 1) array, `offset` bytes from there.

    Without an offset it is on the caller's stack. A GPU keeps that in registers where every index
    is a constant, and otherwise interleaves the threads' stacks, so that their reads coalesce.
    """

    @instruction
    def column(typing: Any, address: Any) -> Any:
        kind = types.Array(numba.from_dtype(dtype), 2, "C")

        def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
            cell = context.get_data_type(kind.dtype)
            if offset is None:
                with builder.goto_entry_block():
                    data = builder.alloca(cell, rows)
            else:
                start = builder.add(values[0], values[0].type(offset))
                data = builder.inttoptr(start, cell.as_pointer())
            return array_at(context, builder, kind, data, (rows, 1))

        return kind(types.int64), write

    return column


def loops(bodies: Sequence[tuple[Any, int]], written_out: bool) -> Callable[..., None]:
    """A compiled function that, for each (body, count), calls `body(i, *arguments)` that often.

    `written_out` makes every `i` a constant, for loops too long for LLVM to unroll by itself.
    """

    @instruction
    def run(typing: Any, *arguments: Any) -> Any:
        def write(context: Any, builder: Any, _: Any, values: Any) -> None:
            unpacked = cgutils.unpack_tuple(builder, values[0])
            for body, count in bodies:
                kind = numba.typeof(body)
                signature = kind.get_call_type(typing, (types.intp, *arguments), {})
                call = context.get_function(kind, signature)
                if written_out:
                    for i in range(count):
                        call(builder, (cgutils.intp_t(i), *unpacked))
                else:
                    with cgutils.for_range(builder, cgutils.intp_t(count)) as loop:
                        call(builder, (loop.index, *unpacked))

        return types.void(types.StarArgTuple.from_types(arguments)), write

    return run
