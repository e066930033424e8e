"""Hydra's override strings, parsed, with short errors."""

import json
import re
from collections.abc import Iterable
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Override, Quote, QuotedString
from hydra.errors import HydraException

from evosearch.config.limits import check_override
from evosearch.core.secrets import MASK, is_credential, mask
from evosearch.errors import UserError
from evosearch.settings import secrets

GROUPS = ("env", "policy", "de", "nes", "train", "validation", "search", "experiment")
PHASES = ("de", "nes")
SETS = ("train", "validation", "test")
OPEN_KEYS = ("search.space", *(f"{section}.kwargs" for section in ("env", *SETS)))
"""The mappings whose keys the user chooses."""

# Hydra would read a run id such as 123e4567 as a number, and refuse a path with an accent.
_TEXT = re.compile(r"(init|env\.name|search\.(?:name|from|save|storage))=(?!null$)([^'\"$,][^,]*)")
_SAFE_TEXT = re.compile(r"(?!(true|false|inf|nan)$)[a-z][\w./-]*", re.ASCII | re.IGNORECASE)
# These groups are already in the defaults list, but `+experiment=` is a habit of Hydra's users.
_ADDED_GROUP = re.compile(rf"^\++(?=({'|'.join(GROUPS)})=)")


def parse(lines: Iterable[str]) -> list[Override]:
    parser = OverridesParser.create()
    overrides = []
    for line in lines:
        check_override(line)
        try:
            (override,) = parser.parse_overrides([_as_meant(line)])
        except HydraException as error:
            key, equals, _ = line.partition("=")
            if not equals:
                raise UserError(f"Expected KEY=VALUE, not {line!r}.") from None
            # Where a secret ends is unknown in a line that cannot be read.
            is_safe = mask(line) == line and not any(map(is_credential, re.findall(r"\w+", line)))
            text, reason = (line, _reason(error)) if is_safe else (f"{key}={MASK}", "")
            raise UserError(
                f"Cannot read {text!r}. {reason}"
                f"Text with special characters needs inner quotes: \"{key}='...'\""
            ) from None
        overrides.append(override)
    return overrides


def shown(override: Override) -> str:
    """The line as it was typed, less its secrets."""
    path = tuple(override.key_or_group.split("."))
    values = choices(override) if override.is_choice_sweep() else [override.value()]
    if not any(secrets.literals(values, path)):
        return str(override.input_line)
    secrets.remember(values, path)  # Hydra's errors quote whole lines.
    texts = (MASK if value == MASK else written(value) for value in secrets.shown(values, path))
    return f"{override.get_key_element()}={','.join(texts)}"


def choices(override: Override) -> list[Any]:
    """A choice's values. Only the parser turns quoted strings, at any depth, into plain ones."""
    if not isinstance(override.value(), ChoiceSweep):  # a glob, which lists names of options
        return []
    values = parse([f"x=[{','.join(override.sweep_string_iterator())}]"])[0].value()
    assert isinstance(values, list)
    return values


def written(value: Any) -> str:
    """Plain data in the syntax of overrides."""
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{written(item)}' for key, item in value.items())}}}"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return json.dumps(value)


def _reason(error: HydraException) -> str:
    """Only the functions of Hydra's grammar, such as interval(), say anything helpful."""
    return "".join(f"{line}\n" for line in str(error).splitlines() if "while evaluating" in line)


def lines_of(overrides: Iterable[Override]) -> list[str]:
    return [str(override.input_line) for override in overrides]


def _as_meant(line: str) -> str:
    if (text := _TEXT.fullmatch(line)) and not _SAFE_TEXT.fullmatch(text[2]):
        return f"{text[1]}={QuotedString(text[2], Quote.single).with_quotes()}"
    return _ADDED_GROUP.sub("", line)
