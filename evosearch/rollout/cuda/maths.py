"""libm for a GPU: each function that a task may call, from NVIDIA's libdevice."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

# LLVM's own functions for which a GPU has no instruction. It may have made them take vectors.
_INTRINSIC = re.compile(
    r"@llvm\.(?=(?:a?(?:sin|cos|tan)h?|atan2|exp(?:2|10)?|log(?:2|10)?|powi?)\.)"
)
# A GPU's own remainder is inexact.
_REMAINDER = re.compile(
    r"= frem [a-z ]*?((?:<(\d+) x )?(float|double)>?) (<[^>]*>|[^,]+), (<[^>]*>|[^,\n]+)"
)
_USUAL_LIBDEVICE = Path("/usr/local/cuda/nvvm/libdevice/libdevice.10.bc")
_BITS = {"float": 32, "double": 64}
_NUMBAS_NAMES = {"numba_gamma": "tgamma", "numba_gammaf": "tgammaf"}


def with_calls_for_maths(text: str) -> str:
    """LLVM IR in which all such maths is a call to an undefined `maths.NAME.TYPE`."""
    declarations = set()

    def call(match: re.Match[str]) -> str:
        kind, count, scalar, a, b = match.groups("1")
        function = f"{kind} @maths.fmod.v{count}f{_BITS[scalar]}"
        declarations.add(f"declare {function}({kind}, {kind})")
        return f"= call {function}({kind} {a}, {kind} {b})"

    text = _REMAINDER.sub(call, _INTRINSIC.sub("@maths.", text))
    return "\n".join([text, *sorted(declarations)])


def maths_modules(missing: list[Any], libdevice_file: Path) -> list[Any]:
    """Modules that define those of these declared functions that are maths, in linking order."""
    libdevice = llvm.parse_bitcode(libdevice_file.read_bytes())
    offered = {function.name for function in libdevice.functions}
    wanted = [(function, _name_in_libdevice(function.name)) for function in missing]
    texts = [_forward(function, name) for function, name in wanted if name in offered]
    return [*map(llvm.parse_assembly, texts), libdevice]


def find_libdevice() -> Path | None:
    """Installed by pip or conda, under CUDA_HOME, or where the toolkit usually is."""
    with suppress(ImportError, RuntimeError):
        from cuda.pathfinder import find_bitcode_lib

        return Path(find_bitcode_lib("device"))
    return _USUAL_LIBDEVICE if _USUAL_LIBDEVICE.is_file() else None


def _name_in_libdevice(name: str) -> str:
    if name.startswith("maths."):
        _, name, kind, *_ = name.split(".")
        name += "f" if kind.endswith("f32") else ""
    return f"__nv_{_NUMBAS_NAMES.get(name, name).removeprefix('numba_')}"


def _forward(function: Any, target: str) -> str:
    """A definition of `function` that calls `target`, once for each element of a vector."""
    result, *kinds = map(str, function.global_value_type.elements)
    vector = re.fullmatch(r"<(\d+) x (\w+)>", result)
    count, scalar = (int(vector[1]), vector[2]) if vector else (1, result)
    scalars = [scalar if kind == result else kind for kind in kinds]
    lines, value = [], "poison"
    for i in range(count):
        operands = []
        for n, kind in enumerate(kinds):
            if kind != scalars[n]:
                lines.append(f"%a{n}.{i} = extractelement {kind} %a{n}, i32 {i}")
            operands.append(f"{scalars[n]} %a{n}{f'.{i}' if kind != scalars[n] else ''}")
        lines.append(f"%r{i} = call {scalar} @{target}({', '.join(operands)})")
        if vector:
            lines.append(f"%v{i} = insertelement {result} {value}, {scalar} %r{i}, i32 {i}")
        value = f"%v{i}" if vector else f"%r{i}"
    parameters = ", ".join(f"{kind} %a{n}" for n, kind in enumerate(kinds))
    return "\n".join(
        [
            f"declare {scalar} @{target}({', '.join(scalars)})",
            f"define {result} @{function.name}({parameters}) {{",
            *lines,
            f"ret {result} {value} }}",
        ]
    )
