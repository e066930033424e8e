"""Runs and ranked trials, as a table for people or as JSON and CSV for scripts."""

import sys
from collections.abc import Sequence
from typing import Any, Literal

from evosearch.reporting import text
from evosearch.reporting.tables import Row, write_csv, write_json
from evosearch.reporting.verdict import is_winner, judge, leader, tally
from evosearch.results.records import RunRecord, StudyRecord, TrialRecord

Format = Literal["table", "json", "csv"]

_METRICS = ("validation/return", "test/return", "env_steps")
_RUN_COLUMNS = ("run_id", "name", "role", "env", "state", "started", *_METRICS)
_TRIAL_COLUMNS = (
    "rank", "number", "state", "score", "steps_to_threshold", "on_front", "reference", "winner",
    "provisional", "run_id", "env_steps", "reason",
)  # fmt: skip


def print_runs(records: Sequence[RunRecord], format: Format = "table") -> None:
    rows = [_run_row(record) for record in records]
    if format == "json":
        write_json(rows, sys.stdout)
    elif format == "csv":
        write_csv(_RUN_COLUMNS, rows, sys.stdout)
    elif records:
        runs_table(records).print()
    else:
        text.say(f"No runs here yet. Start with: {text.command('env=cartpole')}")


def print_trials(study: StudyRecord, format: Format = "table") -> None:
    rows = [_trial_row(study, rank, trial) for rank, trial in enumerate(study.trials, start=1)]
    if format == "json":
        write_json(rows, sys.stdout)
    elif format == "csv":
        flat = ({**row["params"], **row} for row in rows)
        write_csv([*_TRIAL_COLUMNS, *searched_keys(study)], flat, sys.stdout)
    else:
        trials_table(study, study.trials).print()
        text.say(f"\nTrials of {study.name}: {tally(study)}.")
        verdict = judge(study)
        text.say(verdict.headline, "bold")
        for finding in verdict.findings:
            text.say(finding)


def searched_keys(study: StudyRecord) -> list[str]:
    enqueued = sorted({key for trial in study.trials for key in trial.params})
    return list(dict.fromkeys([*study.search.space, *enqueued]))


def shown_params(study: StudyRecord, trial: TrialRecord) -> dict[str, Any]:
    """A reference trial picks no option of a searched group, though the group is in use."""
    if trial.reference is None:
        return trial.params
    keys = study.settings.flat()
    return {key: "default" for key in study.search.space if key not in keys} | trial.params


def runs_table(records: Sequence[RunRecord]) -> text.Table:
    rows: list[list[text.Cell]] = [
        [
            text.short_ref(record.run_id),
            record.role,
            record.state,
            f"{record.started.astimezone():%Y-%m-%d %H:%M}",
            record.metrics.get("validation/return"),
            record.metrics.get("test/return"),
            text.count(record.metrics.get("env_steps")),
            record.env,
            record.name,
        ]
        for record in records
    ]
    header = ["REF", "role", "state", "started", "validation", "test", "steps", "env", "name"]
    return text.Table(header, rows)


def trials_table(study: StudyRecord, trials: Sequence[TrialRecord]) -> text.Table:
    """A key that had no effect in a trial is left blank."""
    keys, best = searched_keys(study), leader(study)
    costs = ["steps to threshold"] if study.search.objective == "pareto" else []
    rows: list[list[text.Cell]] = [
        [
            str(trial.number),
            text.short_ref(trial.run.run_id),
            trial.state,
            trial.score,
            *(text.count(trial.steps_to_threshold) for _ in costs),
            ", ".join(_remarks(study, trial, best)),
            *(text.setting(params.get(key, "")) for key in keys),
        ]
        for trial, params in ((trial, shown_params(study, trial)) for trial in trials)
    ]
    return text.Table(["trial", "REF", "state", "score", *costs, "", *keys], rows)


def _remarks(study: StudyRecord, trial: TrialRecord, best: TrialRecord | None) -> list[str]:
    earlier = {selection.trial.number for selection in study.selections[:-1]}
    remarks = {
        trial.reference or "": trial.reference is not None,
        "winner": is_winner(study, trial),
        "earlier winner": trial.number in earlier and not is_winner(study, trial),
        "on the front": trial.on_front,
        "provisional best": study.provisional and trial is best,
    }
    return [remark for remark, applies in remarks.items() if applies]


def _run_row(record: RunRecord) -> Row:
    values = vars(record) | record.metrics | {"started": record.started.isoformat("T", "seconds")}
    return {column: values.get(column) for column in _RUN_COLUMNS}


def _trial_row(study: StudyRecord, rank: int, trial: TrialRecord) -> Row:
    values = vars(trial) | {
        "rank": rank,
        "winner": is_winner(study, trial),
        "provisional": study.provisional,
        "run_id": trial.run.run_id,
        "env_steps": trial.run.metrics.get("env_steps"),
        "reason": trial.run.reason,
    }
    return {column: values[column] for column in (*_TRIAL_COLUMNS, "params")}
