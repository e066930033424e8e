"""The record of a search. Its trials are Optuna's own, so that Optuna's tools can read them."""

from dataclasses import asdict, replace
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from evosearch.cluster.record import SweepRecord
from evosearch.results.records import JobStatus
from evosearch.tuning.as_optuna import TO_OPTUNA
from evosearch.tuning.space import Space
from evosearch.tuning.trials import Trial

_FROM_OPTUNA = {theirs: ours for ours, theirs in TO_OPTUNA.items()}


class TrialStore(SweepRecord):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.trials: list[Trial] = []
        """Under `search.envs`, each part of a trial is one of these, and one of Optuna's."""
        self.has_other_trials = False
        """Whether the study holds trials that this version of evosearch did not make."""
        self._jobs: dict[str, JobStatus] = {}
        self._frozen: list[FrozenTrial] = []
        self._numbers: dict[str, int] = {}

    def refresh(self) -> None:
        super().refresh()
        everything = self.storage.optuna.get_all_trials(self.study_id, deepcopy=False)
        if len(everything) < len(self._frozen):  # a transaction was rolled back
            self.trials, self._jobs, self._frozen = [], {}, []
        for number, frozen in enumerate(everything):
            if "job" not in frozen.user_attrs:
                self.has_other_trials = True
                break
            # Optuna gives a trial that has changed as a new object.
            if number >= len(self._frozen) or self._frozen[number] is not frozen:
                self._decode(frozen)

    @property
    def user_attrs(self) -> dict[str, Any]:
        return self.storage.optuna.get_study_user_attrs(self.study_id)

    def job(self, name: str) -> JobStatus | None:
        return self._jobs.get(name) or super().job(name)

    def jobs(self) -> list[JobStatus]:
        return [*self._jobs.values(), *super().jobs()]

    def add(self, trial: Trial, space: Space) -> None:
        """In one write, so that a kill never leaves half a trial."""
        params, distributions = space.for_optuna(trial.params)
        frozen = optuna.trial.create_trial(
            state=TrialState.WAITING,
            params=params,
            distributions=distributions,
            user_attrs={"job": _without_state(trial.job)},
        )
        self._reload(self.storage.optuna.create_new_trial(self.study_id, frozen))

    def put(self, job: JobStatus) -> None:
        if job.role != "trial":
            return super().put(job)
        storage, trial = self.storage.optuna, Trial.of(job)
        number = self._numbers[job.name]
        trial_id = storage.get_trial_id_from_study_id_trial_number(self.study_id, number)
        storage.set_trial_user_attr(trial_id, "job", _without_state(job))
        # The state is written last: until then, the trial counts as interrupted.
        if job.state != self._jobs[job.name].state:
            values = trial.values if trial.scores else None
            storage.set_trial_state_values(trial_id, TO_OPTUNA[job.state], values)
        return self._reload(trial_id)

    def _reload(self, trial_id: int) -> None:
        self._decode(self.storage.optuna.get_trial(trial_id))

    def _decode(self, frozen: FrozenTrial) -> None:
        job = JobStatus(**frozen.user_attrs["job"], state=_FROM_OPTUNA[frozen.state])
        job = self._jobs[job.name] = job if job.finished else replace(job, scores=())
        self._numbers[job.name] = frozen.number
        place = slice(frozen.number, frozen.number + 1)
        self.trials[place] = [Trial.of(job)]
        self._frozen[place] = [frozen]


def _without_state(job: JobStatus) -> dict[str, Any]:
    return {key: value for key, value in asdict(job).items() if key != "state"}
