"""From a plain function to PTX, which NVIDIA's driver compiles for whichever GPU it has.

Numba translates the function as it would for the CPU, so a task means the same on both. The LLVM
inside Numba then optimises that for the GPU, and writes it out.
"""

# mypy: allow-untyped-calls

import ctypes
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.lib.array_utils import byte_bounds

from evosearch.core.cache import kept
from evosearch.errors import UserError
from evosearch.jit import internals
from evosearch.jit.cache import Frozen, fingerprint
from evosearch.jit.functions import Jitted
from evosearch.rollout.cuda import maths

ENTRY = "rollout"
_TRIPLE, _OLDEST_GPU = "nvptx64-nvidia-cuda", "sm_70"
# Nothing allocates, so an array's count of references is never used.
_NO_REFERENCE_COUNTS = """
define void @NRT_incref(ptr %array) { ret void }
define void @NRT_decref(ptr %array) { ret void }
"""


def argument_types(function: Callable[..., None]) -> tuple[Any, ...]:
    return (types.int64,) * function.__code__.co_argcount


def ptx_of(function: Callable[..., None]) -> str:
    """A kernel that takes `(count, *integers)` and calls `function(i, *integers)` for each i."""
    libdevice = maths.find_libdevice()
    files = __file__, internals.__file__, maths.__file__, libdevice
    digest = fingerprint(function, [Path(file).read_bytes() for file in files if file])
    return kept(digest, lambda: _compile(function, libdevice).encode()).decode()


def _compile(function: Callable[..., None], libdevice: Path | None) -> str:
    with internals.compiler_lock:
        Jitted.thaw_users()
        text = internals.unoptimised_ir(function, argument_types(function), _entry)
        text = _with_own_copies(text, Frozen(function).arrays)
        module = _for_gpu(llvm.parse_assembly(maths.with_calls_for_maths(text)))
        module.link_in(_for_gpu(llvm.parse_assembly(_NO_REFERENCE_COUNTS)))
        _optimise(module)
        if libdevice and (missing := _undefined(module)):
            for part in maths.maths_modules(missing, libdevice):
                module.link_in(_for_gpu(part))
            _optimise(module)
        if missing := _undefined(module):
            raise UserError(
                f"The task needs {missing[0].name}, which the GPU does not have. There a task "
                "cannot print, allocate or call a C library: remove that, or use backend=compiled."
                + ("" if libdevice else " For math.sin and the like, install the cuda extra.")
            )
        return str(_machine().emit_assembly(module))


def _entry(context: Any, described: Any) -> ir.Module:
    module, word = context.create_module(ENTRY), ir.IntType(64)
    kind = ir.FunctionType(ir.VoidType(), [word] * len(described.argtypes))
    entry = ir.Function(module, kind, ENTRY)
    entry.calling_convention = "ptx_kernel"
    builder = ir.IRBuilder(entry.append_basic_block())

    def register(name: str) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [])
        read = ir.Function(module, kind, f"llvm.nvvm.read.ptx.sreg.{name}.x")
        return builder.zext(builder.call(read, []), word)

    count, *others = entry.args
    index = builder.add(builder.mul(register("ctaid"), register("ntid")), register("tid"))
    with cgutils.if_likely(builder, builder.icmp_signed("<", index, count)):
        body = context.declare_function(module, described)
        context.call_conv.call_function(
            builder, body, described.restype, described.argtypes, [index, *others]
        )
    builder.ret_void()
    return module


def _with_own_copies(text: str, arrays: list[Any]) -> str:
    """Numba leaves large and strided arrays where they are, and gives the code their addresses."""
    objects = set(map(id, arrays))

    def define(match: re.Match[str]) -> str:
        name, address = match[1], int(match[2], 16)
        if address in objects:  # Only Python would look at the array's object.
            return f"{name} = internal constant ptr null"
        # Two views may start at one address, and reach differently far.
        bounds = [byte_bounds(array) for array in arrays if array.ctypes.data == address]
        if not bounds:
            return f"{name} = external global ptr"
        low, high = min(bounds)[0], max(end for _, end in bounds)
        content = "\\" + ctypes.string_at(low, high - low).hex("\\")
        start = f"getelementptr (i8, ptr {name}.bytes, i64 {address - low})"
        return (
            f'{name}.bytes = internal constant [{high - low} x i8] c"{content}", align 16\n'
            f"{name} = internal constant ptr {start}"
        )

    return re.sub(r"^(@numba\.dynamic\.globals\.(\w+)) = .*", define, text, flags=re.MULTILINE)


@cache
def _machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(_TRIPLE).create_target_machine(
        cpu=_OLDEST_GPU, opt=3, codemodel="default"
    )


def _for_gpu(module: Any) -> Any:
    module.triple, module.data_layout = _TRIPLE, str(_machine().target_data)
    return module


def _optimise(module: Any) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != ENTRY and not value.name.startswith("llvm."):
            value.linkage = "internal"
    module.verify()
    passes = llvm.create_pass_builder(_machine(), llvm.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)


def _undefined(module: Any) -> list[Any]:
    return [
        value
        for value in (*module.functions, *module.global_variables)
        if value.is_declaration and not value.name.startswith("llvm.")
    ]
