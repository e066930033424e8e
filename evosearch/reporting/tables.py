"""Tidy CSV and JSON, for scripts and spreadsheets."""

import csv
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TextIO

from evosearch.results.training import Point, Result

Row = Mapping[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@")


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


def write_json(rows: Sequence[Row], file: TextIO) -> None:
    print(json.dumps(_finite(rows), indent=2, allow_nan=False), file=file)


def write_csv(columns: Sequence[str], rows: Iterable[Row], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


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
