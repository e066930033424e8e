"""What source code says about files. It finds those that are read too late for a probe to see."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

_READS = re.compile(r"open|connect|(read|load|from|scan)\w*|\w*Dataset|genfromtxt|memmap")
# A file that is only tested for is a signal, and no data.
_OTHER_USES = re.compile(
    r"(save|write|to_)\w*|tofile|imwrite|mkdir|makedirs|touch|unlink|remove|exists|is_?file"
    r"|\w*(FileHandler|Writer)|basicConfig"
)
_PATH_METHODS = re.compile(r"(read|write)_(text|bytes)|open|mkdir|touch|unlink|exists|is_file")
_WRITING_MODE = re.compile(r"[wax][bt+]*")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\d*[ds]")
_DOORS_TO_OUTSIDE = re.compile(
    r"open|load|(?<!sp)read|file|path|from(_?txt|regex|share)|memmap|source|import|exec|eval$|ctypes"
    r"|builtins|getattr|^(make|make_vec|envs|hub|lib)$",
    re.IGNORECASE,
)


@dataclass
class Mentions:
    texts: set[str] = field(default_factory=set)
    """Strings that may be paths, with * for each part that is computed."""
    keys: set[str] = field(default_factory=set)
    """Strings that index a mapping, as the names of environment variables do."""
    outputs: set[str] = field(default_factory=set)
    """The strings and the variables that name files which are written, and never read."""
    names: set[str] = field(default_factory=set)
    """Variables, attributes and imported names."""

    @property
    def may_look_outside(self) -> bool:
        return any(map(_DOORS_TO_OUTSIDE.search, self.names))


@cache
def mentions(sources: tuple[bytes, ...]) -> Mentions:
    nodes = [node for source in sources for node in _walk(_parsed(source))]
    keys = {node.slice for node in nodes if isinstance(node, ast.Subscript)}
    keys |= {key for node in nodes if isinstance(node, ast.Dict) for key in node.keys if key}
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    written = _words_behind((call for call in calls if _is_other_use(call)), nodes)
    read = _words_behind((call for call in calls if _is_read(call)), nodes)
    return Mentions(
        texts=_texts(node for node in nodes if node not in keys),
        keys=_texts(keys),
        outputs=written - read,
        names=set(filter(None, map(_name, nodes))),
    )


def _parsed(source: bytes) -> ast.AST:
    try:
        return ast.parse(source)
    except SyntaxError:  # This run never imports that file.
        return ast.parse("")


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    """Leaves out what runs only when the file is a script."""
    if not (isinstance(node, ast.If) and "__main__" in _texts(ast.walk(node.test))):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _walk(child)


def _name(node: ast.AST) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
            return name
    return ""


def _texts(nodes: Iterable[ast.AST]) -> set[str]:
    return {text for text in map(_pattern, nodes) if text.strip("*")}


def _pattern(node: ast.AST) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return _PLACEHOLDER.sub("*", text)
        case ast.JoinedStr(values=parts):
            return "".join(map(_pattern, parts))
        case ast.BinOp(left, ast.Add(), right):
            return _pattern(left) + _pattern(right)
    return "*"


def _is_other_use(call: ast.Call) -> bool:
    if _name(call.func) == "open":
        modes = [*call.args[-1:], *(keyword.value for keyword in call.keywords)]
        return any(map(_WRITING_MODE.fullmatch, _texts(modes)))
    return bool(_OTHER_USES.fullmatch(_name(call.func)))


def _is_read(call: ast.Call) -> bool:
    return bool(_READS.fullmatch(_name(call.func))) and not _is_other_use(call)


def _words_behind(calls: Iterable[ast.Call], nodes: list[ast.AST]) -> set[str]:
    """The strings and variables in these calls' paths, and in what those variables are set to."""
    words = set[str]().union(*(_words(part) for call in calls for part in _path_parts(call)))
    bindings = [(_name(target), value) for node in nodes for target, value in _bindings(node)]
    while more := [value for name, value in bindings if name in words]:
        bindings = [(name, value) for name, value in bindings if name not in words]
        words = words.union(*map(_words, more))
    return words


def _path_parts(call: ast.Call) -> Iterator[ast.AST]:
    yield from call.args
    yield from (keyword.value for keyword in call.keywords)
    if isinstance(call.func, ast.Attribute) and _PATH_METHODS.fullmatch(call.func.attr):
        yield call.func.value


def _words(expression: ast.AST) -> set[str]:
    nodes = list(ast.walk(expression))
    return _texts(nodes) | set(map(_name, nodes)) - {"", "self"}


def _bindings(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    match node:
        case ast.Assign(targets, value):
            yield from ((target, value) for target in targets)
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            yield target, value
        case ast.arguments():
            positional = zip(node.args[::-1], node.defaults[::-1], strict=False)
            pairs = *positional, *zip(node.kwonlyargs, node.kw_defaults, strict=True)
            yield from ((ast.Name(name.arg), default) for name, default in pairs if default)
