"""Loops and branches over all lanes at once, for a solver whose work differs between episodes.

LLVM vectorises only code that has no loop inside it. Here the loops stand outside instead:

    while episodes:
        episodes = each(episodes, relax)

`episodes` is a set of lanes, and `relax(state)` is written for one episode, like any task function.
On a GPU the set has one lane. Indices are not checked, so this is for the built-in tasks.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from evosearch.jit.simd import HAS_AVX512, instruction, simd_loop
from evosearch.jit.vectors import VectorType

Episodes = Any
"""A set of lanes. It is true if it has any, and `|` and `-` combine two."""

_WORD = ir.IntType(32)


class _Lanes(types.Type):
    """The address of a state's first row, and a word that says which lanes are meant."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{type(self).__name__} {dtype}[:{lanes}]")


class _Set(_Lanes):
    """The word has a bit for each lane."""


class _State(_Lanes):
    """One lane's. The word is all ones if its writes take effect, and otherwise zero."""


@register_model(_Set)
@register_model(_State)
def _address_and_word(manager: Any, kind: _Lanes) -> Any:
    members = [("address", types.CPointer(kind.dtype)), ("word", types.uint32)]
    return models.StructModel(manager, kind, members)


def _pack(builder: Any, address: Any, word: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, (address, word))


def _unpack(builder: Any, value: Any) -> Any:
    return cgutils.unpack_tuple(builder, value, 2)


@cache  # Numba keeps every intrinsic for good.
def episodes_of(state: VectorType) -> Callable[..., Any]:
    """A compiled function: (scratch, a bit for each lane) -> those lanes' states."""

    @instruction
    def select(typing: Any, scratch: Any, bits: Any) -> Any:
        def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
            data = context.make_array(scratch)(context, builder, values[0]).data
            return _pack(
                builder, builder.gep(data, [_WORD(state.rows.start * state.lanes)]), values[1]
            )

        return _Set(state.dtype, state.lanes)(scratch, types.uint32), write

    return select


def _visitor(*, is_vectorised: bool, is_masked: bool = True) -> Callable[..., Any]:
    def visit(typing: Any, episodes: Any, body: Any, *arguments: Any) -> Any:
        call = body.get_call_type(typing, (_State(episodes.dtype, episodes.lanes), *arguments), {})

        def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
            address, bits = _unpack(builder, values[0])
            unpacked = cgutils.unpack_tuple(builder, values[2])

            def run(lane: Any, is_member: Any) -> Any:
                first_row = builder.gep(address, [lane], inbounds=True)
                state = _pack(builder, first_row, is_member if is_masked else _WORD(-1))
                result = context.get_function(body, call)(builder, (state, *unpacked))
                return result if call.return_type == types.boolean else None

            loop = _together if is_vectorised and episodes.lanes > 1 else _one_by_one
            return _pack(builder, address, loop(builder, bits, episodes.lanes, run))

        return episodes(episodes, body, types.StarArgTuple.from_types(arguments)), write

    return instruction(visit)


def _together(builder: Any, bits: Any, lanes: int, run: Callable[..., Any]) -> Any:
    """Every lane runs, and the others' writes are dropped."""
    words, narrow = ir.VectorType(_WORD, lanes), ir.IntType(lanes)
    flags = cgutils.alloca_once(builder, words)
    members = builder.bitcast(builder.trunc(bits, narrow), ir.VectorType(ir.IntType(1), lanes))
    masks = builder.sext(members, words)
    builder.store(masks if HAS_AVX512 else _opaque(builder, masks), flags)
    with simd_loop(builder) as lane:
        flag = builder.gep(builder.bitcast(flags, _WORD.as_pointer()), [lane], inbounds=True)
        if (result := run(lane, builder.load(flag))) is not None:
            builder.store(builder.sext(result, _WORD), flag)
    passed = builder.icmp_signed("<", builder.load(flags), words(None))
    return builder.and_(bits, builder.zext(builder.bitcast(passed, narrow), _WORD))


def _opaque(builder: Any, words: Any) -> Any:
    """The same vector. Without mask registers, LLVM would rebuild it from its bits one by one."""
    floats = ir.VectorType(ir.FloatType(), words.type.count)
    name = f"llvm.arithmetic.fence.v{floats.count}f32"
    fence = cgutils.get_or_insert_function(builder.module, ir.FunctionType(floats, [floats]), name)
    return builder.bitcast(builder.call(fence, [builder.bitcast(words, floats)]), words.type)


def _one_by_one(builder: Any, bits: Any, lanes: int, run: Callable[..., Any]) -> Any:
    left, passed = (cgutils.alloca_once_value(builder, word) for word in (bits, _WORD(0)))
    test, body, done = (builder.append_basic_block(name) for name in ("test", "body", "done"))
    builder.branch(test)
    builder.position_at_end(test)
    remaining = builder.and_(builder.load(left), _WORD(2**lanes - 1))
    builder.cbranch(builder.icmp_unsigned("!=", remaining, _WORD(0)), body, done)
    builder.position_at_end(body)
    lane = builder.cttz(remaining, cgutils.true_bit)
    builder.store(builder.and_(remaining, builder.sub(remaining, _WORD(1))), left)
    bit = builder.shl(builder.zext(run(lane, _WORD(-1)) or cgutils.true_bit, _WORD), lane)
    builder.store(builder.or_(builder.load(passed), bit), passed)
    builder.branch(test)
    builder.position_at_end(done)
    return builder.load(passed)


each = _visitor(is_vectorised=True)
"""(episodes, body, *arguments): calls `body(state, *arguments)` for them all at once.

Returns the episodes for which `body` did not return False. It must have no loop of varying length.
"""
every = _visitor(is_vectorised=True, is_masked=False)
"""Like `each`, for a set of all the episodes under way. It saves a third of the instructions, by
letting the idle lanes write as well."""
in_turn = _visitor(is_vectorised=False)
"""Like `each`, one episode at a time, for a body with loops or indices of its own."""


@type_callable(bool)
def _type_of_truth(_: Any) -> Any:
    return lambda episodes: types.boolean if isinstance(episodes, _Set) else None


@lower_builtin(bool, _Set)
def _has_any(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.icmp_unsigned("!=", _unpack(builder, values[0])[1], _WORD(0))


@type_callable(operator.or_)
@type_callable(operator.sub)
def _type_of_combination(_: Any) -> Any:
    return lambda a, b: a if isinstance(a, _Set) and a == b else None


@lower_builtin(operator.or_, _Set, _Set)
def _union(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (address, a), (_, b) = (_unpack(builder, value) for value in values)
    return _pack(builder, address, builder.or_(a, b))


@lower_builtin(operator.sub, _Set, _Set)
def _difference(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (address, a), (_, b) = (_unpack(builder, value) for value in values)
    return _pack(builder, address, builder.and_(a, builder.not_(b)))


@type_callable(operator.getitem)
def _type_of_read(_: Any) -> Any:
    return lambda state, index: state.dtype if isinstance(state, _State) else None


@type_callable(operator.setitem)
def _type_of_write(_: Any) -> Any:
    return lambda state, index, value: types.void if isinstance(state, _State) else None


def _cell(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    offset = builder.mul(row, row.type(signature.args[0].lanes), flags=["nsw"])
    return builder.gep(_unpack(builder, values[0])[0], [offset], inbounds=True)


@lower_builtin(operator.getitem, _State, types.Integer)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_cell(context, builder, signature, values))


@lower_builtin(operator.setitem, _State, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Other lanes write back what they had. They choose it bit by bit, since LLVM turns a `select`
    into a masked store, which is slow to read back, and on AMD's AVX2 processors slow to do."""
    cell = _cell(context, builder, signature, values)
    value = context.cast(builder, values[2], signature.args[2], signature.args[0].dtype)
    bits, mask = ir.IntType(signature.args[0].dtype.bitwidth), _unpack(builder, values[0])[1]
    new, old = (builder.bitcast(number, bits) for number in (value, builder.load(cell)))
    mask = builder.sext(mask, bits)
    chosen = builder.or_(builder.and_(new, mask), builder.and_(old, builder.not_(mask)))
    builder.store(builder.bitcast(chosen, value.type), cell)
    return context.get_dummy_value()
