"""Tidy CSV and JSON, for scripts and spreadsheets, and LaTeX for papers."""

import csv
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from itertools import groupby
from pathlib import Path
from typing import Any, TextIO

from evosearch.reporting import text
from evosearch.results.training import Point, Result

Row = Mapping[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After a row's closing backslashes, a bare [ or * would be read as their argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
    }
)
_MINUS = re.compile(r"(?<!\S)-(?=\d)")


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: Any) -> Any:
    """Numbers stay numbers. Text that a spreadsheet would run gets a leading apostrophe."""
    value = _finite(value)
    if isinstance(value, list | dict):
        return json.dumps(value)
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def write_json(content: Row | Sequence[Row], file: TextIO) -> None:
    print(json.dumps(_finite(content), indent=2, allow_nan=False), file=file)


def write_csv(columns: Sequence[str], rows: Iterable[Row], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def write_latex(table: text.Table, file: TextIO) -> None:
    """A `tabular` that needs no package. A rule parts the rows of one env from the next env's."""

    def line(cells: Sequence[str]) -> str:
        escaped = (_MINUS.sub("$-$", text.printable(cell).translate(_LATEX)) for cell in cells)
        return " & ".join(escaped) + r" \\"

    alignment = "".join("r" if is_numeric else "l" for is_numeric in table.numeric)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", line(table.header), r"\hline"]
    blocks = [list(rows) for _, rows in groupby(table.rows, key=lambda row: row[0])]
    is_by_env = table.header[0] == "env" and len(blocks) < len(table.rows)
    for rows in blocks if is_by_env else [table.rows]:
        lines += [*map(line, rows), r"\hline"]
    print(*lines, r"\end{tabular}", sep="\n", file=file)


def write_tables(result: Result, folder: Path) -> None:
    """`scores.csv` has a row for each repeat, `curves.csv` one for each generation of each."""
    folder.mkdir(parents=True, exist_ok=True)
    measures = ("seed", "validation_return", "test_return", "steps", "seconds")
    scores = [
        {
            "repeat": index,
            **{measure: getattr(repeat, measure) for measure in measures},
            "saved": repeat is result.saved_repeat,
            "episodes_not_finite": sum(repeat.not_finite.values()),
            "episodes_cut": sum(repeat.cut.values()),
            **{f"validation/{name}": mean for name, mean in repeat.validation_metrics.items()},
            **{f"test/{name}": mean for name, mean in repeat.test_metrics.items()},
        }
        for index, repeat in enumerate(result.repeats)
    ]
    curves = (
        {"repeat": index, "seed": repeat.seed, **asdict(point)}
        for index, repeat in enumerate(result.repeats)
        for point in repeat.curve
    )
    with (folder / "scores.csv").open("w", newline="", encoding="utf-8") as file:
        write_csv(list(scores[0]), scores, file)
    with (folder / "curves.csv").open("w", newline="", encoding="utf-8") as file:
        write_csv(["repeat", "seed", *(field.name for field in fields(Point))], curves, file)
