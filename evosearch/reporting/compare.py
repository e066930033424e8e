"""Runs side by side: what differs, what each cost, and whether a gap is more than luck."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium

from evosearch.core.intervals import Gap, difference, mean_interval
from evosearch.core.seeds import EpisodeSet
from evosearch.errors import UserError
from evosearch.provenance.versions import env_differences
from evosearch.reporting import figures, plotting, text
from evosearch.reporting.summary import metric_findings
from evosearch.reporting.verdict import caveats, is_bounded, noise_of, result_of, span
from evosearch.results.records import RunRecord
from evosearch.results.training import Result
from evosearch.settings.env import EnvSettings

_NOT_OF_THE_TASK = "name", "threshold", "kwargs", "metrics", "compiled", "action_masks"
"""`kwargs` is a key only when it is empty."""


@dataclass(frozen=True)
class _Run:
    label: str
    record: RunRecord
    result: Result


def compare(records: Sequence[RunRecord], figure_path: Path) -> None:
    """Prints each task's runs, each against the first of them, and saves their curves."""
    if len(records) < 2:
        raise UserError("compare needs a grid, or at least two REFs.")
    plotting.check_path(figure_path)
    # Numbered, since names repeat and one run may be given twice: as an id and as an export.
    runs = [_Run(f"#{n}", record, result_of(record)) for n, record in enumerate(records, start=1)]
    tasks = _by_task(runs)
    titles = [task[0].result.settings.env.name for task in tasks]
    if len(tasks) > 1:
        titles = [f"Task {n}: {name}" for n, name in enumerate(titles, start=1)]
    for title, task in zip(titles, tasks, strict=True):
        if len(tasks) > 1:
            text.say(title, "bold")
        _overview(task).print()
        text.say()

    differences = config_differences({run.label: run.result for run in runs})
    if differences.rows:
        differences.print()
    else:
        text.say("The configs are the same.")
    text.say()
    for task in tasks[1:]:
        reasons = dict.fromkeys(r for run in tasks[0] for r in _task_differences(run, task[0]))
        text.say(
            f"{runs[0].label} and {task[0].label} are scores on different tasks, so they are not "
            f"ranked: {'; '.join(reasons)}.",
            "yellow",
        )
    for task in tasks:
        _rank(task)

    curves = [{f"{run.label} {run.record.name}": run.result for run in task} for task in tasks]
    with plotting.styled():
        figure = figures.learning_curves_by_task(dict(zip(titles, curves, strict=True)))
        plotting.save(figure, figure_path)
    text.say(f"\nCurves: {figure_path}")


def config_differences(results: Mapping[str, Result]) -> text.Table:
    configs = [result.settings.flat() for result in results.values()]
    keys = dict.fromkeys(key for config in configs for key in config)
    # In full: rounding could make two different values look the same.
    rows = [[key, *(text.exact(c[key]) if key in c else "" for c in configs)] for key in keys]
    return text.Table(["setting", *results], [row for row in rows if len(set(row[1:])) > 1])


def _by_task(runs: Sequence[_Run]) -> list[list[_Run]]:
    """An old run has no record of its env's data, so a run must match every other of its task."""
    tasks: list[list[_Run]] = []
    for run in runs:
        for task in tasks:
            if not any(_task_differences(other, run) for other in task):
                task.append(run)
                break
        else:
            tasks.append([run])
    return tasks


def _task_differences(first: _Run, second: _Run) -> list[str]:
    """A task is a test env. A run that was not tested is ranked on its validation env."""
    reasons = _setting_differences(first, second, EpisodeSet.TEST)
    if _measure([first, second]) == "validation":
        reasons = reasons or _setting_differences(first, second, EpisodeSet.VALIDATION)
    return reasons or env_differences(first.record.folder(), second.record.folder())


def _setting_differences(first: _Run, second: _Run, episodes: EpisodeSet) -> list[str]:
    both = first.result.settings, second.result.settings
    ours, theirs = (_task_settings(settings.env_of(episodes)) for settings in both)
    absent = object()
    keys = [key for key in ours | theirs if ours.get(key, absent) != theirs.get(key, absent)]
    added = {k for s in both for k, v in s.options_of(episodes).flat().items() if v != []}
    return [f"{episodes.name.lower() if key in added else 'env'}.{key} differs" for key in keys]


def _task_settings(env: EnvSettings) -> dict[str, Any]:
    """What decides the returns. A value that only repeats the registered one changes nothing."""
    settings = env.flat() | dict.fromkeys(_NOT_OF_THE_TASK)
    if (spec := gymnasium.registry.get(env.id or "")) is None:
        return settings
    registered = {f"kwargs.{key}": value for key, value in spec.kwargs.items()}
    return (
        registered
        | settings
        | {"max_episode_steps": env.max_episode_steps or spec.max_episode_steps}
    )


def _measure(task: Sequence[_Run]) -> str:
    """Test and validation returns are never mixed."""
    return "test" if all(run.result.test_returns for run in task) else "validation"


def _scores(run: _Run, measure: str) -> dict[int, float]:
    return {repeat.seed: getattr(repeat, f"{measure}_return") for repeat in run.result.repeats}


def _overview(task: Sequence[_Run]) -> text.Table:
    measure = _measure(task)
    intervals = (
        mean_interval(list(_scores(run, measure).values()), noise_of(run.record)) for run in task
    )
    rows: list[list[text.Cell]] = [
        [
            run.label,
            text.short_ref(run.record.run_id),
            interval.mean,
            span(interval),
            str(len(run.result.repeats)),
            text.count(run.result.env_steps),
            text.duration(run.result.seconds),
            run.result.backend,
            run.record.name,
        ]
        for run, interval in zip(task, intervals, strict=True)
    ]
    header = ["", "REF", measure, "95% interval", "seeds", "steps", "time", "back end", "name"]
    return text.Table(header, rows)


def _rank(task: Sequence[_Run]) -> None:
    measure, (first, *others) = _measure(task), task
    if untested := ", ".join(run.label for run in task if not run.result.test_returns):
        text.say(
            f"No test return for {untested}, so every score on that task is a validation return. "
            "Those episodes chose the policies, which flatters them.",
            "yellow",
        )
    for run in task:
        for finding in metric_findings(run.result):
            text.say(f"{run.label}: {finding}")
        for caveat in caveats(run.result, "its "):
            text.say(f"{run.label}: {caveat}", "yellow")
    for run in others:
        if reasons := _setting_differences(first, run, EpisodeSet.VALIDATION):
            text.say(
                f"The curves of {first.label} and {run.label} are validation returns on different "
                f"envs, so their heights cannot be compared: {'; '.join(reasons)}.",
                "yellow",
            )
        gap = difference(_scores(run, measure), _scores(first, measure))
        text.say(f"{run.label} minus {first.label}, {measure} return: {_describe(gap, run, first)}")


def _describe(gap: Gap, run: _Run, reference: _Run) -> str:
    interval = gap.interval
    _, mean, _ = text.scores([interval.low, interval.mean, interval.high], "+")
    if is_bounded(interval):
        better = run if interval.mean > 0 else reference
        meaning = "It could be zero." if 0 in interval else f"{better.label} is better."
        return f"{mean} (95% interval {span(interval, '+')}; {gap.method}). {meaning}"
    if min(len(run.result.repeats), len(reference.result.repeats)) > 1 or not interval.samples:
        return f"{mean}. Too few seeds had a finite return to give an interval."
    return (
        f"{mean}. A single training seed gives no interval, so this may be luck. "
        "Train both with repeats=5 to find out."
    )
