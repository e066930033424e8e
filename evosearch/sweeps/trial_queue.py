"""Turns the scheduler's decisions into jobs that this node holds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from evosearch.cluster.coordinator import Coordinator
from evosearch.cluster.trial_store import TrialStore
from evosearch.errors import UserError
from evosearch.execution.job import Job
from evosearch.sweeps.plan import Plan
from evosearch.tuning.pooling import pooled
from evosearch.tuning.scheduler import stop_if_all_fail_alike
from evosearch.tuning.trials import Trial, best_score


class TrialQueue:
    def __init__(self, plan: Plan, coordinator: Coordinator[TrialStore]) -> None:
        self._plan, self._coordinator, self._record = plan, coordinator, coordinator.record

    @property
    def unstarted(self) -> float:
        """Trials still to be started or resumed. One that has done some of its envs is a share."""
        return (len(self._interrupted()) + self._uncreated) / self._plan.search.parts

    def jobs(self, affordable: Callable[[], float] = lambda: math.inf) -> Iterator[Job | None]:
        """Each is chosen when asked for. None stands for none now, while others are training.

        `affordable` gives how many more trials on the full budget there is time for.
        """
        while True:
            search, parts = self._plan.search, self._record.trials
            trials = pooled(parts, search.envs)
            stop_if_all_fail_alike(trials)
            room = affordable()
            # Whatever the time, there must be one complete trial to win.
            fits = room >= self._plan.scheduler.share(trials, room) or best_score(trials) is None
            # A trial is worth nothing until all envs have it.
            fits |= len(parts) % search.parts > 0
            if (fits and self._uncreated) or self._interrupted():
                yield self._coordinator.transaction(partial(self.take, fits, room))
            elif not all(trial.finished for trial in trials) or self._others_want_more():
                yield None
            else:
                return

    def take(self, may_create: bool, affordable: float = math.inf) -> Job | None:
        """In a transaction: an interrupted trial, or else the scheduler's next."""
        scheduler = self._plan.scheduler
        if self._coordinator.is_selecting:
            return None
        if interrupted := self._interrupted():
            trial = interrupted[0]
        elif may_create and self._uncreated:
            trial = scheduler.next_part(self._record.trials, affordable)
            self._record.add(trial, scheduler.space)
        else:
            return None
        self._coordinator.take(trial.job)
        return self._job(trial)

    @property
    def _uncreated(self) -> int:
        """A trial that has begun goes on to its other envs, even if `search.trials` was lowered."""
        created = len(self._record.trials)
        return max(self._plan.size - created, -created % self._plan.search.parts)

    def _others_want_more(self) -> bool:
        enough = len(self._record.trials) + self._uncreated
        return any(node.size > enough for node in self._coordinator.others)

    def _interrupted(self) -> list[Trial]:
        unfinished = (trial for trial in self._record.trials if not trial.finished)
        return [trial for trial in unfinished if not self._coordinator.is_held(trial.job.name)]

    def _job(self, trial: Trial) -> Job:
        plan = self._plan.parts[trial.env]
        try:
            settings, refusal = plan.trial_settings(trial), None
        except UserError as error:
            settings, refusal = plan.trial_settings(replace(trial, params={})), str(error)
        return Job(
            trial.job, settings, plan.start, plan.objective, trial.share, refusal, plan.settings
        )
