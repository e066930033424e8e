"""What Numba lacks for SIMD code. Arrays here have the shape (rows, LANES), one episode a lane."""

# mypy: allow-untyped-calls

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import DTypeLike, NDArray

HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))
LANES = 16 if HAS_AVX512 else 8
"""One register of float32. A second costs as much again, and has more lanes that stand idle."""
_CACHE_LINE = 64  # bytes


def lane_array(rows: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros, placed so that no row straddles a cache line."""
    size = rows * LANES * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(rows, LANES)


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's `intrinsic`: given argument types, return a signature and a writer of LLVM IR."""
    return cast(Callable[..., Any], intrinsic(definition))


class _AccessGroup(ir.MDValue):  # type: ignore[misc]
    """A metadata node that equals no other."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def descr(self, buffer: list[str]) -> None:
        buffer.append("distinct !{}\n")


def _new_node(module: Any, kind: Any) -> Any:
    return kind(module, (), name=str(len(module.metadata)))


@contextmanager
def simd_loop(builder: Any) -> Iterator[Any]:
    """Writes a loop over the lanes, like one under OpenMP's `simd`, and gives its index.

    It promises LLVM that no lane touches another's memory. Left to prove that itself, LLVM gives
    up on a large body. A body that cannot be vectorised still runs, a lane at a time.
    """
    module, header = builder.module, len(builder.function.blocks)
    with cgutils.for_range(builder, cgutils.intp_t(LANES)) as loop:
        yield loop.index
        latch = builder.block
    group, hints = _new_node(module, _AccessGroup), _new_node(module, ir.MDValue)
    for block in builder.function.blocks[header:]:
        for operation in block.instructions:
            if isinstance(operation, ir.CallInstr | ir.LoadInstr | ir.StoreInstr):
                operation.set_metadata("llvm.access.group", group)
    hints.operands = (
        hints,
        module.add_metadata(["llvm.loop.parallel_accesses", group]),
        module.add_metadata(["llvm.loop.unroll.disable"]),
    )
    latch.terminator.set_metadata("llvm.loop", hints)


@instruction
def each_lane(typing: Any, body: Any, *arguments: Any) -> Any:
    """Call `body(lane, *arguments)` for every lane, in a `simd_loop`."""
    call = body.get_call_type(typing, (types.intp, *arguments), {})

    def write(context: Any, builder: Any, _: Any, values: Any) -> None:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        with simd_loop(builder) as lane:
            context.get_function(body, call)(builder, (lane, *unpacked))

    return types.void(body, types.StarArgTuple.from_types(arguments)), write


@instruction
def square_root(typing: Any, x: Any) -> Any:
    """`math.sqrt` is a call to libm until it is optimised, and a GPU's libm only approximates."""

    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [values[0].type]), values)

    return x(x), write


@instruction
def kept_if(typing: Any, condition: Any, x: Any) -> Any:
    """`x if condition else 0`, in a form that LLVM does not turn into a masked store."""

    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = ir.IntType(x.bitwidth)
        kept = builder.and_(builder.bitcast(values[1], bits), builder.sext(values[0], bits))
        return builder.bitcast(kept, values[1].type)

    return x(types.boolean, x), write


# A row of float32 held in registers, for sums over a loop that runs across the lanes' own.
_ROW_IR = ir.VectorType(ir.FloatType(), LANES)


class _RowType(types.Type):
    pass


_ROW = _RowType("Row")
register_model(_RowType)(lambda manager, row: models.PrimitiveModel(manager, row, _ROW_IR))


def _row_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
    return builder.gep(builder.bitcast(data, row.as_pointer()), [values[1]])


@instruction
def load_row(typing: Any, array: Any, row: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_address(context, builder, signature, values), align=4)

    return _ROW(array, types.intp), write


@instruction
def store_row(typing: Any, array: Any, row: Any, value: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row_address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _ROW), write


@instruction
def fma_rows(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        product = builder.fmul(values[0], values[1], flags=["contract"])
        return builder.fadd(product, values[2], flags=["contract"])

    return _ROW(_ROW, _ROW, _ROW), write


@instruction
def any_lane(typing: Any, array: Any, row: Any) -> Any:
    """Whether this row of a floating-point array holds anything but zeros."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cells = builder.load(_row_address(context, builder, signature, values), align=4)
        flags = builder.fcmp_unordered("!=", cells, cells.type(None))
        bits = builder.bitcast(flags, ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(array, types.intp), write


@instruction
def take_ticket(typing: Any, counter: Any) -> Any:
    """Add one to `counter[0]` and return what it was. No two threads get the same number."""

    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), write
