"""A stored study as an Optuna study in memory, for Optuna's own plots and analyses."""

from datetime import timedelta

import optuna
from optuna.trial import FrozenTrial, TrialState

from evosearch.results.records import State, StudyRecord, TrialRecord
from evosearch.tuning.optuna_terms import directions, quiet_optuna
from evosearch.tuning.space import Space, read_space

TO_OPTUNA: dict[State, TrialState] = {
    "running": TrialState.RUNNING,
    "killed": TrialState.WAITING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


def as_optuna(record: StudyRecord) -> optuna.Study:
    """Trials keep their numbers, so one whose run was lost is there as failed."""
    space, trials = read_space(record.search.space), {t.number: t for t in record.trials}
    with quiet_optuna():
        study = optuna.create_study(
            study_name=record.name, directions=directions(record.search.objective)
        )
    study.add_trials(
        _frozen(trials[n], space) if n in trials else optuna.create_trial(state=TrialState.FAIL)
        for n in range(max(trials, default=-1) + 1)
    )
    if record.selections:
        study.set_user_attr("winner", record.selections[-1].trial.number)
    return study


def _frozen(trial: TrialRecord, space: Space) -> FrozenTrial:
    params, distributions = space.for_optuna(trial.params)
    values = [value for value in (trial.score, trial.steps_to_threshold) if value is not None]
    about = {name: getattr(trial, name) for name in ("reference", "share", "expected")}
    frozen = optuna.create_trial(
        state=TO_OPTUNA[trial.state],
        values=values if trial.state in ("complete", "pruned") and values else None,
        params=params,
        distributions=distributions,
        user_attrs=about | {"run_id": trial.run.run_id, "outside": space.outside(trial.params)},
    )
    if frozen.datetime_start:
        frozen.datetime_start = start = trial.run.started.astimezone().replace(tzinfo=None)
        if frozen.datetime_complete:
            frozen.datetime_complete = start + timedelta(
                seconds=trial.run.metrics.get("seconds", 0)
            )
    return frozen
