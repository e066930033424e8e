"""A study as reports and scripts see it. MLflow alone is read, so no storage password is needed."""

import json
from collections.abc import Sequence
from functools import partial

from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.results.records import RunRecord, Selection, StudyRecord, TrialRecord
from evosearch.settings.search import SearchSettings
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store
from evosearch.tuning.trials import DEFAULTS, FINISHED, Trial, pareto_front, ranked

STUDY_FILE = "study.json"


def read_study(store: Store, name: str) -> StudyRecord:
    runs = store.find(study=name)
    parent = next((run for run in reversed(runs) if run.role == "study"), None)
    if parent is None:
        raise UserError(f"There is no study '{name}' here. `evosearch list` shows them all.")
    folder = parent.folder()
    if not (folder / STUDY_FILE).exists():
        raise UserError(f"Study '{name}' has not begun. Run its command again.")
    search = SearchSettings.model_validate_json((folder / STUDY_FILE).read_bytes())
    children = [run for run in runs if run.parent == parent.run_id]
    trials = _trial_records([run for run in children if run.role == "trial"])
    selections = _selections(children, trials)
    seen = int(selections[-1].winner.tags[Tag.SELECTION]) if selections else -1
    return StudyRecord(
        name=name,
        run=parent,
        settings=artifacts.read_settings(folder),
        search=search,
        trials=trials,
        selections=selections,
        provisional=sum(trial.state != "killed" for trial in trials) > seen,
        importances=partial(_importances, search, trials),
    )


def trial_of(run: RunRecord) -> Trial:
    """With the mean standing in for the scores seed by seed."""
    score = run.metrics.get("objective")
    return Trial(
        int(run.tags[Tag.TRIAL]),
        json.loads(run.tags[Tag.PARAMS]),
        run.tags.get(Tag.REFERENCE),
        run.state,
        () if score is None else (score,),
        run.metrics.get("steps_to_threshold"),
    )


def _trial_records(runs: Sequence[RunRecord]) -> tuple[TrialRecord, ...]:
    finished_last = sorted(runs, key=lambda run: run.state in FINISHED)
    by_number = {int(run.tags[Tag.TRIAL]): run for run in finished_last}
    trials = [trial_of(run) for run in by_number.values()]
    front = {trial.number for trial in pareto_front(trials)}
    return tuple(
        TrialRecord(
            number=trial.number,
            state=trial.state,
            params=trial.params,
            score=trial.score if trial.scores else None,
            reference=trial.reference,
            run=by_number[trial.number],
            steps_to_threshold=trial.steps_to_threshold,
            on_front=trial.number in front,
        )
        for trial in ranked(trials)
    )


def _selections(runs: Sequence[RunRecord], trials: Sequence[TrialRecord]) -> tuple[Selection, ...]:
    by_number = {trial.number: trial for trial in trials}
    selections = []
    for winner in runs:
        if winner.role != "winner" or winner.state != "complete":
            continue
        number = int(winner.tags[Tag.TRIAL])
        peers = [run for run in runs if run.tags.get(Tag.SELECTION) == winner.tags[Tag.SELECTION]]
        baselines = (run for run in peers if run.role == "baseline" and run.state in FINISHED)
        baseline = winner if number == DEFAULTS else next(baselines, None)
        if baseline and number in by_number:
            finalists = tuple(run for run in peers if run.role == "finalist")
            selections.append(Selection(by_number[number], finalists, winner, baseline))
    return tuple(selections)


def _importances(search: SearchSettings, trials: Sequence[TrialRecord]) -> dict[str, float]:
    from evosearch.tuning.importance import importances  # Optuna is slow to import

    return importances(search, trials)
