"""What a grid writes to files: its page, its tables, and the figure of `compare`."""

from collections.abc import Sequence
from pathlib import Path

from evosearch.provenance.versions import env_differences
from evosearch.reporting import page, plotting, summary, text
from evosearch.reporting.grids import figures, findings, sheets
from evosearch.reporting.grids.groups import SOURCE, Grid, swept_values
from evosearch.reporting.listing import runs_table
from evosearch.reporting.tables import write_csv, write_json, write_latex
from evosearch.results.records import RunRecord


def write_report(parent: RunRecord, grid: Grid, path: Path) -> None:
    envs = list(grid.envs)[: figures.MOST_ENVS]
    with plotting.styled(plotting.PAGE):
        curves = {f"curves-{index}": figures.curves_on(grid, env) for index, env in enumerate(envs)}
        pictures = page.embed(curves | figures.across_envs(grid))
    page.write(
        "grid.html.jinja",
        path,
        title=parent.name,
        record=parent,
        envs=envs,
        verdict=findings.judge(grid),
        scale_rule=findings.SCALE_RULE,
        pictures=pictures,
        colours=figures.colours(grid),
        omissions=figures.omissions(grid),
        tables={
            name: sheets.SHEETS[name](grid).table()
            for name in ("groups", "differences", "overall", "pairs")
        },
        runs=runs_table(grid.records),
        settings=[text.Table(["key", "value"], sorted(parent.params.items()))],
        commands=summary.grid_commands(parent),
    )


def write_tables(grid: Grid, folder: Path) -> None:
    for name, make in sheets.SHEETS.items():
        sheet = make(grid)
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            write_csv(sheet.columns, sheet.plain_rows, file)
        with (folder / f"{name}.json").open("w", encoding="utf-8") as file:
            write_json(sheet.plain_rows, file)
    with (folder / "table.tex").open("w", encoding="utf-8") as file:
        write_latex(sheets.for_a_paper(grid).table(), file)


def compare(subjects: Sequence[tuple[RunRecord, Sequence[RunRecord]]], figure_path: Path) -> None:
    """Each subject comes with the runs that it stands for. Their groups stay apart."""
    plotting.check_path(figure_path)
    grid = Grid(
        [
            (
                run,
                ({SOURCE: f"#{number} {subject.name}"} if len(subjects) > 1 else {})
                | (swept_values(run) if subject.role == "grid" else {}),
            )
            for number, (subject, runs) in enumerate(subjects, start=1)
            for run in runs
        ]
    )
    findings.print_groups(grid)
    if (differences := sheets.differences(grid)).rows:
        text.say()
        differences.table().print()
    for note in (*_changed_envs(grid), *figures.omissions(grid)):
        text.say(note, "yellow")
    with plotting.styled():
        plotting.save(figures.learning_curves(grid), figure_path)
    text.say(f"\nCurves: {figure_path}")


def _changed_envs(grid: Grid) -> list[str]:
    """An env's code or data may have been edited between one REF's runs and another's."""
    samples = {
        (member.env, member.values.get(SOURCE)): member.record
        for member in grid.members
        if member.record.state == "complete"
    }
    notes, firsts = [], dict[str, RunRecord]()
    for (env, source), run in samples.items():
        if changes := env_differences(firsts.setdefault(env, run).folder(), run.folder()):
            notes.append(
                f"The scores of {source} on {env} are not comparable: {'; '.join(changes)}."
            )
    return notes
