"""Our uses of Numba's private parts. tests/jit/test_internals.py fails when one of them moves.

The only other is the `_nrt` option, in functions.py.
"""

# mypy: allow-untyped-calls

import pickle
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import codegen, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.np.arrayobj import populate_array

compiler_lock = global_compiler_lock


def host_cpu() -> str:
    """What Numba compiles for: the platform, the CPU and its features."""
    return str(cpu_target.target_context.codegen().magic_tuple())


def start_numba() -> None:
    cpu_target.target_context.refresh()


def machine_code(kernel: Any) -> bytes:
    """A compiled function as bytes. They are empty if it holds addresses of this process."""
    (compiled,) = kernel.overloads.values()
    return b"" if compiled.library.has_dynamic_globals else serialize.dumps(compiled._reduce())


def load_machine_code(kernel: Any, code: bytes) -> None:
    with compiler_lock:
        context = cpu_target.target_context
        kernel.add_overload(compiler.CompileResult._rebuild(context, *pickle.loads(code)))


def return_type(function: Any, arguments: tuple[Any, ...]) -> Any:
    call = numba.typeof(function).get_call_type(cpu_target.typing_context, arguments, {})
    return call.return_type


def array_at(context: Any, builder: Any, kind: Any, data: Any, shape: tuple[int, ...]) -> Any:
    """For an intrinsic: a C-ordered array over memory that it does not own."""
    array = context.make_array(kind)(context, builder)
    itemsize = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    strides = [itemsize * length for length in (*shape[1:], 1)]
    populate_array(
        array,
        data=builder.bitcast(data, array.data.type),
        shape=[context.get_constant(types.intp, length) for length in shape],
        strides=[context.get_constant(types.intp, stride) for stride in strides],
        itemsize=itemsize,
        meminfo=None,
    )
    return array._getvalue()


class _Part(codegen.JITCodeLibrary):
    """IR that is only linked into its callers."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InlinedPart(_Part):
    """Tidied just enough to keep it short, since it is optimised inside its callers."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self._final_module, self._codegen._pass_builder())


class PartCompiler(compiler.Compiler):
    """For a function that only compiled code calls: it gets no machine code of its own.

    Numba would optimise and assemble it, and then again inside each function above it. A new kernel
    would also call that code, and so round differently from the same kernel loaded from disk.
    """

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.flags.no_compile = True
        kind = _InlinedPart if state.flags.forceinline else _Part
        state.library = kind(state.targetctx.codegen(), function.__name__)
        result = super().compile_extra(function)
        key: Any = [].copy  # Callers look it up by its entry point: any new builtin will do.
        state.targetctx.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


class _Unoptimised(_InlinedPart):
    """What suits a CPU, such as copying a loop for each branch, would part a warp's threads."""

    def linked(self) -> str:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        return str(self._final_module)


def unoptimised_ir(function: Any, arguments: tuple[Any, ...], entry: Callable[..., Any]) -> str:
    """LLVM IR of a function, all that it calls, and the module `entry(context, descriptor)`."""
    context = cpu_target.target_context
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model = "numpy"
    library = _Unoptimised(context.codegen(), function.__name__)
    result = compiler.compile_extra(
        cpu_target.typing_context, context, function, arguments, types.void, flags, {}, library
    )
    library.add_ir_module(entry(context, result.fndesc))
    return library.linked()
