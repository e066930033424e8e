"""Runs and ranked trials, as a table for people or as JSON and CSV for scripts."""

import re
import sys
from collections.abc import Sequence
from typing import Literal

from evosearch.reporting import text
from evosearch.reporting.tables import Row, write_csv, write_json, write_latex
from evosearch.reporting.trials import (
    is_winner,
    leader,
    legend,
    marks,
    ranking,
    searched_keys,
    shown_params,
    tally,
)
from evosearch.reporting.verdict import Verdict, judge
from evosearch.results.records import RunRecord, StudyRecord, TrialRecord

Format = Literal["table", "json", "csv", "latex"]

_METRICS = ("validation/return", "test/return", "env_steps")
_RUN_COLUMNS = ("run_id", "name", "role", "env", "state", "started", *_METRICS)
_TRIAL_COLUMNS = (
    "rank", "number", "state", "score", "expected", "share", "steps_to_threshold", "on_front",
    "reference", "winner", "provisional", "run_id", "env_steps", "reason",
)  # fmt: skip


def print_runs(records: Sequence[RunRecord], format: Format = "table") -> None:
    columns = run_columns(records)
    rows = [run_row(record, columns) for record in records]
    if format == "json":
        write_json(rows, sys.stdout)
    elif format == "csv":
        write_csv(columns, rows, sys.stdout)
    elif format == "latex":
        write_latex(runs_table(records), sys.stdout)
    elif records:
        grids = {record.run_id for record in records if record.role == "grid"}
        runs_table([record for record in records if record.parent not in grids]).print()
        if grids:
            text.say(f"`{text.command('list', 'GRID')}` shows a grid's results.", "dim")
    else:
        text.say(f"No runs here yet. Start with: {text.command('env=cartpole')}")


def print_trials(study: StudyRecord, format: Format = "table") -> None:
    trials = ranking(study)
    if format == "json":
        write_json(_trial_rows(study), sys.stdout)
    elif format == "csv":
        write_csv(*flat_trials(study), sys.stdout)
    elif format == "latex":
        write_latex(trials_table(study, trials), sys.stdout)
    else:
        trials_table(study, trials).print()
        text.say(" ".join(legend(study, trials)), "dim")
        text.say(f"\nTrials of {study.name}: {tally(study)}.")
        print_verdict(judge(study))


def flat_trials(study: StudyRecord) -> tuple[list[str], list[Row]]:
    """Columns and rows, with a column for each searched key."""
    rows: list[Row] = [{**row["params"], **row} for row in _trial_rows(study)]
    scores = [f"score/{env}" for env in study.search.envs]
    return [*_TRIAL_COLUMNS, *scores, *searched_keys(study)], rows


def print_verdict(verdict: Verdict) -> None:
    if verdict.status:
        text.say(verdict.status, "yellow")
    text.say(verdict.headline, "bold")
    for finding in verdict.findings:
        text.say(finding)


def runs_table(records: Sequence[RunRecord]) -> text.Table:
    metrics = _own_metrics(records)
    rows: list[list[text.Cell]] = [
        [
            text.short_ref(record.run_id),
            record.role,
            record.state,
            f"{record.started.astimezone():%Y-%m-%d %H:%M}",
            record.metrics.get("validation/return"),
            record.metrics.get("test/return"),
            *(record.metrics.get(f"test/{name}") for name in metrics),
            text.count(record.metrics.get("env_steps")),
            record.env,
            record.name,
        ]
        for record in records
    ]
    header = ["REF", "role", "state", "started", "validation", "test"]
    return text.Table([*header, *(f"test {x}" for x in metrics), "steps", "env", "name"], rows)


def trials_table(study: StudyRecord, trials: Sequence[TrialRecord]) -> text.Table:
    """A key that had no effect in a trial is left blank."""
    keys, best = searched_keys(study), leader(study)
    measures: dict[str, list[text.Cell]] = {"score": [trial.score for trial in trials]}
    if any(trial.expected is not None for trial in trials):
        measures["expected"] = [trial.expected for trial in trials]
    if any(trial.share < 1 for trial in trials):
        measures["share"] = [f"{trial.share:.3g}" for trial in trials]
    for env in study.search.envs:
        measures[f"on {env}"] = [_score_on(trial, env) for trial in trials]
    if study.search.objective == "pareto":
        measures["steps to threshold"] = list(map(_steps_to_threshold, trials))
    rows: list[list[text.Cell]] = [
        [
            str(trial.number),
            text.short_ref(trial.run.run_id),
            trial.state,
            *measured,
            ", ".join(_remarks(study, trial, best)),
            *(text.setting(params.get(key, "")) for key in keys),
        ]
        for trial, params, *measured in zip(
            trials, shown_params(study, trials), *measures.values(), strict=True
        )
    ]
    return text.Table(["trial", "REF", "state", *measures, "", *keys], rows)


def _score_on(trial: TrialRecord, env: str) -> float | None:
    return trial.envs[env].score if env in trial.envs else None


def _steps_to_threshold(trial: TrialRecord) -> str:
    missed = trial.score is not None and trial.steps_to_threshold is None
    return "never" if missed else text.count(trial.steps_to_threshold)


def _remarks(study: StudyRecord, trial: TrialRecord, best: TrialRecord | None) -> list[str]:
    is_best = study.provisional and best is not None and trial.number == best.number
    remarks = {"on the front": trial.on_front, "provisional best": is_best}
    return marks(study, trial) + [remark for remark, applies in remarks.items() if applies]


def run_columns(records: Sequence[RunRecord]) -> list[str]:
    names = _own_metrics(records)
    return [
        *_RUN_COLUMNS,
        *(f"{episodes}/{x}" for x in names for episodes in ("validation", "test")),
    ]


def _own_metrics(records: Sequence[RunRecord]) -> list[str]:
    """The names in any of the runs' `env.metrics`."""
    lists = dict.fromkeys(record.params.get("env.metrics", "") for record in records)
    return list(dict.fromkeys(re.findall(r'"([^"]+)"', "".join(lists))))


def run_row(record: RunRecord, columns: Sequence[str]) -> Row:
    values = vars(record) | record.metrics | {"started": record.started.isoformat("T", "seconds")}
    return {column: values.get(column) for column in columns}


def _trial_rows(study: StudyRecord) -> list[Row]:
    return [_trial_row(study, rank, trial) for rank, trial in enumerate(ranking(study), start=1)]


def _trial_row(study: StudyRecord, rank: int, trial: TrialRecord) -> Row:
    values = vars(trial) | {
        "rank": rank,
        "winner": is_winner(study, trial),
        "provisional": study.provisional,
        "run_id": trial.run.run_id,
        "env_steps": trial.run.metrics.get("env_steps"),
        "reason": trial.run.reason,
    }
    if trial.envs:
        values["env_steps"] = sum(p.run.metrics.get("env_steps", 0) for p in trial.envs.values())
    row = {column: values[column] for column in (*_TRIAL_COLUMNS, "params")}
    return row | {f"score/{env}": _score_on(trial, env) for env in study.search.envs}
