"""Turns the scheduler's decisions into jobs that this node holds."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from evosearch.cluster.coordinator import Coordinator
from evosearch.cluster.trial_store import TrialStore
from evosearch.errors import UserError
from evosearch.execution.job import Job
from evosearch.results.training import Repeat
from evosearch.sweeps.plan import Plan
from evosearch.tuning.scheduler import is_clearly_behind, stop_if_all_fail_alike
from evosearch.tuning.trials import Trial


class TrialQueue:
    def __init__(self, plan: Plan, coordinator: Coordinator[TrialStore]) -> None:
        self._plan, self._coordinator, self._record = plan, coordinator, coordinator.record

    @property
    def unstarted(self) -> int:
        """Trials still to be started or resumed."""
        return len(self._interrupted()) + self._uncreated

    def jobs(self, has_time: Callable[[], bool]) -> Iterator[Job | None]:
        """Each is chosen when asked for. None stands for none now, while others are training."""
        may_create = True
        while True:
            trials = self._record.trials
            stop_if_all_fail_alike(trials)
            may_create = may_create and has_time()
            if (may_create and self._uncreated) or self._interrupted():
                yield self._coordinator.transaction(partial(self.take, may_create))
            elif not all(trial.finished for trial in trials) or self._others_want_more():
                yield None
            else:
                return

    def take(self, may_create: bool) -> Job | None:
        """In a transaction: an interrupted trial, or else the scheduler's next."""
        scheduler = self._plan.scheduler
        if self._coordinator.selection:
            return None
        if interrupted := self._interrupted():
            trial = interrupted[0]
        elif may_create and self._uncreated:
            self._record.add(trial := scheduler.next_trial(self._record.trials), scheduler.space)
        else:
            return None
        self._coordinator.take(trial.job)
        return self._job(trial)

    @property
    def _uncreated(self) -> int:
        return max(self._plan.search.trials - len(self._record.trials), 0)

    def _others_want_more(self) -> bool:
        enough = len(self._record.trials) + self._uncreated
        return any(node.size > enough for node in self._coordinator.others)

    def _interrupted(self) -> list[Trial]:
        unfinished = (trial for trial in self._record.trials if not trial.finished)
        return [trial for trial in unfinished if not self._coordinator.is_held(trial.job.name)]

    def _job(self, trial: Trial) -> Job:
        plan = self._plan
        try:
            settings, refusal = plan.trial_settings(trial.params), None
        except UserError as error:
            settings, refusal = plan.trial_settings({}), str(error)
        # On a GPU a trial's repeats run side by side, which costs less than waiting for each.
        may_prune = plan.scheduler.may_prune(trial) and not plan.repeats_on_gpu
        should_prune = self._is_behind if may_prune else None
        share = plan.search.trial_share
        return Job(
            trial.job,
            settings,
            plan.start,
            plan.objective,
            share,
            should_prune,
            refusal,
            plan.settings,
        )

    def _is_behind(self, repeats: Sequence[Repeat]) -> bool:
        return is_clearly_behind(self._plan.objective.scores(repeats), self._record.trials)
