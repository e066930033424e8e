"""Numba's private parts still do what we rely on. Look here first after upgrading Numba."""

import ast
import re
from pathlib import Path

import numba
import numpy as np
import pytest
from numba import types
from numba.core.errors import NumbaError

import evosearch
from evosearch.jit import internals
from evosearch.jit.functions import njit

# The modules that Numba's guide to extending it uses.
DOCUMENTED = r"numba(\.(types|cuda|extending|core\.(cgutils|errors)))(\..*)?|numba\.[a-z_]+"


def test_no_other_file_imports_them():
    for path in Path(evosearch.__file__).parent.rglob("*.py"):
        if path.name != "internals.py" and "numba" in (source := path.read_text()):
            imports = (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.ImportFrom))
            for name in (f"{n.module}.{alias.name}" for n in imports for alias in n.names):
                assert not name.startswith("numba") or re.fullmatch(DOCUMENTED, name), path


def test_machine_code_runs_in_a_function_that_was_never_compiled():
    compiled, empty = njit(lambda x: 3 * x), njit(lambda x: None)
    compiled.compile((types.int64,))
    internals.load_machine_code(empty, internals.machine_code(compiled))
    assert empty(14) == 42


def test_code_that_holds_an_address_is_not_given_out():
    long = np.zeros(200_000)
    kernel = njit(lambda i: long[i])
    kernel(0)
    assert internals.machine_code(kernel) == b""


def test_a_part_runs_in_its_callers_and_has_no_machine_code():
    part = njit(lambda x: 3 * x, pipeline_class=internals.PartCompiler, no_cpython_wrapper=True)
    assert njit(lambda x: part(x) + part(x / 4))(8) == 30
    assert len(part.overloads) == 2
    for compiled in part.overloads.values():
        assert not compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def test_the_runtime_is_off():
    with pytest.raises(NumbaError, match="NRT"):
        njit(lambda: np.zeros(3))()


def test_the_host_and_a_return_type_are_known():
    assert "-" in internals.host_cpu()
    assert internals.return_type(njit(lambda x: x > 0), (types.int64,)) == types.boolean


def test_ir_is_left_unoptimised_and_holds_its_callees():
    callee = numba.njit(lambda x: x + 123456789)

    def caller(x):
        callee(x)

    text = internals.unoptimised_ir(caller, (types.int64,), lambda c, _: c.create_module("entry"))
    assert "123456789" in text
    assert re.search(r"define [^\n]*caller[^}]*alloca", text)
