"""Limits, far above real use, on input that would take hours to expand or overflow the stack."""

import io
import math
import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import yaml
from hydra.core.override_parser.types import ChoiceSweep, Override, RangeSweep

from evosearch.errors import UserError
from evosearch.settings.keys import Path, dotted, leaves

MAX_DEPTH = 32
MAX_VALUES = 50_000
MAX_POINTS = 10_000
MAX_CHOICES = 1_000

_QUOTED = re.compile(r"""'(\\.|[^'\\])*'|"(\\.|[^"\\])*\"""")
_REFERENCE = re.compile(r"\$\{\s*(?:oc\.select:\s*)?(\.*)([\w.\[\]-]+)\s*[,}]")


def check_depth(depth: float, subject: object) -> None:
    if depth > MAX_DEPTH:
        raise UserError(f"{subject} is nested too deeply: the limit is {MAX_DEPTH} levels.")


def check_override(line: str) -> None:
    key, _, value = line.partition("=")
    steps = ((sign in "[{(") - (sign in "]})") for sign in _QUOTED.sub("", value))
    check_depth(key.count(".") + max(accumulate(steps), default=0), key[:80])


def check_objects(value: Any, key: str, depth: int = 0) -> None:
    check_depth(depth, key)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            check_objects(item, key, depth + 1)


def check_yaml(text: str, subject: object, most: int = MAX_VALUES) -> None:
    """Measures what the aliases would expand to, without expanding them."""
    values = 0.0
    anchors: dict[str | None, tuple[float, int]] = {}  # the size and the height of each
    opened: list[tuple[str | None, float]] = []
    deepest = [0]  # the deepest level reached inside each open collection
    for event in yaml.parse(io.StringIO(text), yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            anchors[event.anchor] = math.inf, 0  # an alias inside its own anchor has no end
            opened.append((event.anchor, values))
            deepest.append(len(opened))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), level = opened.pop(), deepest.pop()
            anchors[anchor] = values - before, level - len(opened)
            deepest[-1] = max(deepest[-1], level)
        elif isinstance(event, yaml.AliasEvent):
            size, height = anchors.get(event.anchor, (1, 0))
            values += size
            deepest[-1] = max(deepest[-1], len(opened) + height)
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
        check_depth(deepest[-1], subject)
        if values > most:
            raise UserError(
                f"{subject} is too large: the limit is {most:,} values, aliases expanded."
            )


def check_references(tree: Mapping[str, Any]) -> None:
    """Interpolations that repeat each other grow as fast as aliases do."""
    inside: dict[str, list[tuple[Path, Any]]] = {}
    for path, value in leaves(tree):
        for length in range(1, len(path) + 1):
            inside.setdefault(dotted(path[:length]), []).append((path, value))
    sizes: dict[str, int] = {}

    def size(key: str) -> int:
        if key not in sizes:
            sizes[key] = 0  # OmegaConf reports a circle itself
            members = inside.get(key, ())
            sizes[key] = sum(1 + sum(map(size, _references(*member))) for member in members)
        return sizes[key]

    for key in tree:
        if size(str(key)) > MAX_VALUES:
            raise UserError(
                f"{key} is too large: the limit is {MAX_VALUES:,} values, interpolations expanded."
            )


def _references(path: Path, value: Any) -> list[str]:
    found = _REFERENCE.findall(value) if isinstance(value, str) else []
    return [
        dotted((*(path[: -len(dots)] if dots else ()), *re.findall(r"[\w-]+", key)))
        for dots, key in found
    ]


def sweep_size(override: Override) -> float:
    """How many values a sweep lists, without listing a range's."""
    sweep = override.value()
    if isinstance(sweep, RangeSweep):
        assert sweep.start is not None
        assert sweep.stop is not None
        steps = (sweep.stop - sweep.start) / sweep.step if sweep.step else math.inf
        return max(math.ceil(round(steps, 9)), 0) if math.isfinite(steps) else math.inf
    return len(sweep.list if isinstance(sweep, ChoiceSweep) else [*override.sweep_iterator()])
