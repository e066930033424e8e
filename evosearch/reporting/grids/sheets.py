"""A grid's tables, each made once for the terminal, the page, LaTeX, CSV and JSON."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from evosearch.core.intervals import Interval, difference, finite_mean, mean_interval
from evosearch.reporting import text
from evosearch.reporting.grids.groups import Grid
from evosearch.reporting.grids.standings import LEVELS
from evosearch.reporting.listing import run_columns, run_row
from evosearch.reporting.tables import Row
from evosearch.reporting.verdict import is_bounded, span

_TITLES = {
    "validation/return": "validation",
    "env_steps": "steps",
    "iqm": "IQM",
    "run_id": "REF",
}


@dataclass(frozen=True)
class Sheet:
    keys: Sequence[str]
    """The columns that hold settings. They come first."""
    measures: Sequence[str]
    rows: Sequence[Row]
    """An Interval stands for three columns: NAME, NAME_low and NAME_high."""

    @property
    def columns(self) -> list[str]:
        ends = dict.fromkeys(self._intervals, ("", "_low", "_high"))
        return [*self.keys, *(name + end for name in self.measures for end in ends.get(name, [""]))]

    @property
    def plain_rows(self) -> list[Row]:
        columns, rows = self.columns, (dict(_spread(row)) for row in self.rows)
        return [{column: row.get(column) for column in columns} for row in rows]

    def table(self) -> text.Table:
        intervals, header = self._intervals, list(self.keys)
        for name in self.measures:
            header += [
                _TITLES.get(name, name.replace("/", " ", 1)),
                *["95% interval"] * (name in intervals),
            ]

        def cells(row: Row) -> Iterator[text.Cell]:
            yield from (text.exact(row.get(key, "")) for key in self.keys)
            for name in self.measures:
                value = row.get(name)
                if name in intervals:
                    yield from (value.mean, span(value)) if value else (None, None)
                else:
                    yield _cell(name, value)

        return text.Table(header, [list(cells(row)) for row in self.rows])

    @property
    def _intervals(self) -> set[str]:
        return {k for row in self.rows for k, value in row.items() if isinstance(value, Interval)}


def _spread(row: Row) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, Interval):
            yield name, value.mean
            if is_bounded(value):
                yield from ((f"{name}_low", value.low), (f"{name}_high", value.high))
        else:
            yield name, value


def _cell(name: str, value: Any) -> text.Cell:
    if name == "env_steps":
        return text.count(value)
    if name == "run_id" and value:
        return text.short_ref(value)
    return value if value is None or isinstance(value, float) else str(value)


def _keys(grid: Grid) -> list[str]:
    return list(dict.fromkeys(["env", *grid.env_keys, *grid.group_keys]))


def _tested(grid: Grid) -> list[str]:
    names = (name for cell in grid.trainings.values() for r in cell for name in r.test_metrics)
    return [f"test/{name}" for name in dict.fromkeys(["return", *names])]


def runs(grid: Grid) -> Sheet:
    """The columns of `list`, and then the swept keys."""
    columns = run_columns(grid.records)
    rows = [{**member.values, **run_row(member.record, columns)} for member in grid.members]
    return Sheet([], list(dict.fromkeys([*columns, *grid.keys])), rows)


def seeds(grid: Grid) -> Sheet:
    """Each training, for statistics of your own."""
    scales, rows = grid.standings.scales, []
    for (env, group), repeats in grid.trainings.items():
        scores = grid.scores(env, group)
        for repeat in repeats:
            measured = {"training_seed": repeat.seed, "test/return": repeat.test_return}
            measured |= {f"test/{name}": mean for name, mean in repeat.test_metrics.items()}
            if env in scales and repeat.seed in scores:
                measured["scaled"] = float(scales[env]([scores[repeat.seed]])[0])
            rows.append(grid.envs[env] | grid.groups[group] | measured)
    return Sheet(_keys(grid), ["training_seed", *_tested(grid), "scaled"], rows)


def groups(grid: Grid) -> Sheet:
    """Where no runs are pooled, each row also has its run's id."""
    rows = []
    for (env, group), repeats in grid.trainings.items():
        test = mean_interval(list(grid.scores(env, group).values()))
        measured = {
            "seeds": test.samples,
            "test/return": test,
            "validation/return": finite_mean(repeat.validation_return for repeat in repeats),
            "env_steps": fmean(repeat.steps for repeat in repeats) if repeats else None,
            "run_id": grid.cells[env, group][0].run_id,
        }
        for name in {name for repeat in repeats for name in repeat.test_metrics}:
            values = [repeat.test_metrics.get(name, math.nan) for repeat in repeats]
            measured[f"test/{name}"] = mean_interval(values)
        rows.append(grid.envs[env] | grid.groups[group] | measured)
    measures = ["seeds", *_tested(grid), "validation/return", "env_steps"]
    is_pooled = len(grid.cells) < len(grid.members)
    return Sheet(_keys(grid), measures if is_pooled else [*measures, "run_id"], rows)


def differences(grid: Grid) -> Sheet:
    """On each env, each group's test return less that of the first group."""
    rows, firsts = [], dict[str, str]()
    for env, group in grid.cells:
        if (scores := grid.scores(env, group)) and firsts.setdefault(env, group) != group:
            gap = difference(scores, grid.scores(env, firsts[env]))
            measured = {"minus": firsts[env], "difference": gap.interval, "basis": gap.method}
            rows.append(grid.envs[env] | grid.groups[group] | measured)
    return Sheet(_keys(grid), ["minus", "difference", "basis"], rows)


def overall(grid: Grid) -> Sheet:
    means = grid.standings.interquartile_means
    rows = [grid.groups[group] | {"iqm": mean} for group, mean in means.items()]
    return Sheet(grid.group_keys, ["iqm"], rows)


def pairs(grid: Grid) -> Sheet:
    rows = [
        grid.groups[group] | {"beats": other, "probability": chance}
        for (group, other), chance in grid.standings.improvements.items()
    ]
    return Sheet(grid.group_keys, ["beats", "probability"], rows)


def profiles(grid: Grid) -> Sheet:
    standings = grid.standings
    rows = [
        grid.groups[group] | {"level": float(level), "share_above": share}
        for group in standings.groups
        for level, share in zip(LEVELS, standings.profile(group), strict=True)
    ]
    return Sheet(grid.group_keys, ["level", "share_above"], rows)


def for_a_paper(grid: Grid) -> Sheet:
    """Each env's means, and under them the interquartile means across the envs."""
    by_env, standings = groups(grid), grid.standings
    rows = list(by_env.rows)
    for group in standings.groups if len(standings.envs) > 1 else ():
        across = {"env": "all (scaled IQM)", "seeds": ""}
        rows.append(
            across | grid.groups[group] | {"test/return": standings.interquartile_means[group]}
        )
    left_out = ("validation/return", "env_steps", "run_id")
    return Sheet(by_env.keys, [name for name in by_env.measures if name not in left_out], rows)


SHEETS: dict[str, Callable[[Grid], Sheet]] = {
    sheet.__name__: sheet for sheet in (runs, seeds, groups, differences, overall, pairs, profiles)
}
