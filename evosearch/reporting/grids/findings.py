"""What a grid found, worded once for the terminal and the report."""

import sys
from collections import Counter

from evosearch.core.intervals import Interval
from evosearch.reporting import text
from evosearch.reporting.episode_counts import sweep_notes
from evosearch.reporting.grids import sheets
from evosearch.reporting.grids.groups import Grid
from evosearch.reporting.listing import Format, print_verdict, runs_table
from evosearch.reporting.tables import write_csv, write_json, write_latex
from evosearch.reporting.verdict import Verdict, cause, is_bounded, span

_FEW_SEEDS = 5
_MOST_NAMED = 5
SCALE_RULE = (
    "IQM is the mean of the middle half of a group's test returns, once each env's are scaled so "
    "that the lowest of any group is 0 and the highest is 1."
)


def print_groups(grid: Grid) -> None:
    sheets.groups(grid).table().print()
    if grid.standings.groups and len(grid.standings.envs) > 1:
        for sheet in (sheets.overall(grid), sheets.pairs(grid)):
            text.say()
            sheet.table().print()
        text.say(SCALE_RULE, "dim")
    text.say()
    print_verdict(judge(grid))


def print_rows(grid: Grid, rows: str | None, format: Format) -> None:
    """Scripts get a row for each run unless they ask for other rows."""
    if format == "latex":
        write_latex((sheets.SHEETS[rows] if rows else sheets.for_a_paper)(grid).table(), sys.stdout)
    elif format == "json":
        write_json(sheets.SHEETS[rows or "runs"](grid).plain_rows, sys.stdout)
    elif format == "csv":
        sheet = sheets.SHEETS[rows or "runs"](grid)
        write_csv(sheet.columns, sheet.plain_rows, sys.stdout)
    elif rows == "runs":
        runs_table(grid.records).print()
    elif rows:
        sheets.SHEETS[rows](grid).table().print()
    else:
        print_groups(grid)


def judge(grid: Grid) -> Verdict:
    findings = [*_comparison(grid), *_gaps(grid), *sweep_notes(grid.records, "run")]
    return Verdict(_headline(grid), findings, status=_status(grid))


def _headline(grid: Grid) -> str:
    standings = grid.standings
    if not standings.groups:
        trainings = text.plural(sum(map(len, grid.trainings.values())), "training")
        groups, envs = text.plural(len(grid.groups), "group"), text.plural(len(grid.envs), "env")
        return f"{trainings} of {groups} on {envs}."
    means = standings.interquartile_means
    top, *tied = (g for g in standings.ranking if means[g].mean == means[standings.ranking[0]].mean)
    where = standings.envs[0] if len(standings.envs) == 1 else f"{len(standings.envs)} envs"
    ties = f", level with {text.plural(len(tied), 'other group')}" if tied else ""
    return f"Highest interquartile mean on {where}: {top}{ties}."


def _comparison(grid: Grid) -> list[str]:
    standings = grid.standings
    if not standings.groups:
        return []
    top, second = standings.ranking[:2]
    chance = standings.improvements[top, second]
    findings = [
        f"One of its trainings beats one of the next group, {second}, with probability "
        f"{text.score(chance.mean)}{_meaning(chance)}"
    ]
    fewest = min(mean.samples for mean in standings.interquartile_means.values())
    if 1 < fewest < _FEW_SEEDS:
        findings.append(
            f"With as few as {fewest} seeds on an env, bootstrap intervals are too narrow. "
            "Train 10 before you cite one."
        )
    if len(standings.groups) > _FEW_SEEDS:
        findings.append(
            f"The top score of {len(standings.groups):,} groups is partly luck. If you choose "
            "settings by it, train them again on other seeds."
        )
    return findings


def _meaning(chance: Interval) -> str:
    if not is_bounded(chance):
        return ". A single training seed gives no interval, so this may be luck: add repeats=10."
    if chance.samples < _FEW_SEEDS:
        meaning = "So few seeds cannot show which is better."
    elif chance.low > 0.5:
        meaning = "That is better than even."
    else:
        meaning = "This grid has not shown that it is the better one."
    return f" (95% interval {span(chance)}). {meaning}"


def _gaps(grid: Grid) -> list[str]:
    """What the numbers leave out. Each omission may flatter the group that it is from."""
    failed = [run for run in grid.records if run.state == "failed"]
    notes = [f"{text.short_ref(r.run_id)} ({r.name}) failed: {cause(r)}" for r in failed]
    if len(notes) > _MOST_NAMED:
        notes[_MOST_NAMED:] = [f"{text.plural(len(notes) - _MOST_NAMED, 'more run')} failed."]
    if lost := sum(len(all_) - len(grid.scores(*cell)) for cell, all_ in grid.trainings.items()):
        notes.append(f"Left out: {text.plural(lost, 'training')} with no finite test return.")
    compared = set(grid.standings.groups)
    absent = [group for group in grid.groups if group not in compared]
    if absent and len(grid.groups) > 1 and len(grid.standings.envs) > 1:
        more = f" and {len(absent) - _MOST_NAMED:,} more" if len(absent) > _MOST_NAMED else ""
        notes.append(
            "Groups are compared across envs only if they have a score on each. Not compared: "
            f"{'; '.join(absent[:_MOST_NAMED])}{more}."
        )
    return notes


def _status(grid: Grid) -> str | None:
    states = Counter(run.state for run in grid.records if run.state != "complete")
    if not states:
        return None
    counts = ", ".join(f"{count:,} {state}" for state, count in states.items())
    return f"The scores leave out {states.total():,} of {len(grid.records):,} runs ({counts})."
