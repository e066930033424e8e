"""Hydra's override strings, parsed, with short errors."""

import re
from collections.abc import Iterable

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from evosearch.errors import UserError

GROUPS = ("env", "policy", "de", "nes", "train", "validation", "search", "experiment")

# Hydra would read a run id such as 123e4567 as a number, and refuse a path with an accent.
_TEXT = re.compile(r"(init|env\.name|search\.(?:name|from|storage))=(?!null$)([^'\"$,][^,]*)")
_SAFE_TEXT = re.compile(r"(?!(true|false|inf|nan)$)[a-z][\w./-]*", re.ASCII | re.IGNORECASE)
# These groups are already in the defaults list, but `+experiment=` is a habit of Hydra's users.
_ADDED_GROUP = re.compile(rf"^\++(?=({'|'.join(GROUPS)})=)")


def parse(lines: Iterable[str]) -> list[Override]:
    parser = OverridesParser.create()
    overrides = []
    for line in lines:
        try:
            overrides += parser.parse_overrides([_as_meant(line)])
        except HydraException as error:
            key, equals, _ = line.partition("=")
            if not equals:
                raise UserError(f"Expected KEY=VALUE, not {line!r}.") from None
            raise UserError(
                f"Cannot read {line!r}. {_reason(error)}"
                f"Text with special characters needs inner quotes: \"{key}='...'\""
            ) from None
    return overrides


def _reason(error: HydraException) -> str:
    """Only the functions of Hydra's grammar, such as interval(), say anything helpful."""
    return "".join(f"{line}\n" for line in str(error).splitlines() if "while evaluating" in line)


def lines_of(overrides: Iterable[Override]) -> list[str]:
    return [str(override.input_line) for override in overrides]


def _as_meant(line: str) -> str:
    if (text := _TEXT.fullmatch(line)) and not _SAFE_TEXT.fullmatch(text[2]):
        return f"{text[1]}={QuotedString(text[2], Quote.single).with_quotes()}"
    return _ADDED_GROUP.sub("", line)
