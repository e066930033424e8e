"""How numbers, commands and tables are written, wherever they appear."""

import math
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable

Cell = str | float | None
"""Text, or a score, which gets the digits that tell it from the others in its column."""

MISSING = "-"
_SHORT_REF = 8
_MOST_EXTRA_DIGITS = 12
_ROUNDING = 1e-13  # Scores this close differ only in how their sums were rounded.
_UNLIMITED_WIDTH = 1_000_000
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]\d+)?[kMG]?")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def score(value: float | None, sign: str = "") -> str:
    """Four digits whatever the scale, and no large score loses its fraction: 0.8125, 10,000.05."""
    return scores([value], sign)[0]


def scores(values: Iterable[float | None], sign: str = "") -> list[str]:
    """Scores that are read together. Each gets as many digits as tell it from the others."""
    given = list(values)
    ordered = sorted({value for value in given if value is not None and math.isfinite(value)})
    gaps = [math.inf, *(high - low for low, high in pairwise(ordered)), math.inf]
    shown: dict[float | None, str] = {
        value: _rounded(value, min(around) / 4, sign)
        for value, around in zip(ordered, pairwise(gaps), strict=False)
    }
    return [shown.get(value, MISSING) for value in given]


def _rounded(value: float, error: float, sign: str) -> str:
    """The shortest form that is within `error` of the value."""
    if value == 0:
        return "0"
    for more in range(_MOST_EXTRA_DIGITS):
        if 999.95 <= abs(value) < 1e15:
            cell = f"{value:{sign},.{2 + more}f}".rstrip("0").rstrip(".")
        else:
            cell = f"{value:{sign}#.{4 + more}g}"
        if abs(float(cell.replace(",", "")) - value) <= max(error, _ROUNDING * abs(value)):
            break
    return cell


def rounded(value: float) -> str:
    """A model's estimate, which is good for three digits at most."""
    return f"{float(f'{value:.3g}'):,.12g}"


def count(value: float | None) -> str:
    """1_250_000 is `1.25M`."""
    if value is None or not math.isfinite(value):
        return MISSING
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{unit}"
    return f"{value:.3g}"


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def setting(value: Any) -> str:
    """A sampled value, short enough for a table."""
    if isinstance(value, float):
        return f"{value:.3g}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(setting, value))}]"
    return exact(value)


def exact(value: Any) -> str:
    """A setting as it would be typed."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return str(list(value))
    return "null" if value is None else str(value)


def short_ref(run_id: str) -> str:
    return run_id[:_SHORT_REF]


def command(*arguments: str) -> str:
    """A line to paste into a shell. A wrapper script names itself in EVOSEARCH_PROGRAM."""
    return shlex.join([os.environ.get("EVOSEARCH_PROGRAM", "evosearch"), *arguments])


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return _CONTROL.sub(" ", text)


def console(*, stderr: bool = False, width: int | None = None) -> Console:
    """Prints text as it is: no markup, no emoji codes, no wrapping."""
    return Console(
        stderr=stderr,
        width=width,
        markup=False,
        emoji=False,
        highlight=False,
        soft_wrap=True,
        force_jupyter=False,
    )


def say(text: str = "", style: str | None = None) -> None:
    console().print(printable(text), style=style)


def _is_number(cell: str) -> bool:
    return cell == MISSING or _NUMBER.fullmatch(cell) is not None


def _as_text(column: Sequence[Cell]) -> list[str]:
    shown = iter(scores(cell for cell in column if not isinstance(cell, str)))
    return [cell if isinstance(cell, str) else next(shown) for cell in column]


class Table:
    """Rows of text, for the terminal and the report alike."""

    def __init__(self, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        self.header = header
        columns = map(_as_text, zip(*rows, strict=True))
        self.rows = [list(row) for row in zip(*columns, strict=True)]

    @property
    def numeric(self) -> list[bool]:
        """The columns to align right: numbers, among which may be an `auto` or two."""
        columns = ([cell for cell in cells if cell] for _, *cells in self._columns)
        return [sum(map(_is_number, cells)) > len(cells) / 2 for cells in columns]

    @property
    def _columns(self) -> Iterator[tuple[str, ...]]:
        return zip(self.header, *self.rows, strict=True)

    def print(self) -> None:
        """No cell is ever cut or folded. A narrow terminal only gets its headings stacked."""
        header, screen = self.header, console()
        width = sum(max(map(cell_len, cells)) + 2 for cells in self._columns)
        if screen.is_terminal and width > screen.width:
            header = [re.sub(r"(?<=\w{3}[._])", "\n", title) for title in header]
        table = RichTable(box=None, pad_edge=False)
        for title, numeric in zip(header, self.numeric, strict=True):
            table.add_column(printable(title), justify="right" if numeric else "left")
        for row in self.rows:
            table.add_row(*map(printable, row))
        console(width=_UNLIMITED_WIDTH).print(table)
