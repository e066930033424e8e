"""The trials of a study: which comes next, and what became of each."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from evosearch.cluster.coordinator import Team
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.execution.runner import Job, Outcome
from evosearch.results.training import Repeat
from evosearch.sweeps.ledger import Ledger
from evosearch.sweeps.plan import Plan, effective
from evosearch.tuning.objectives import Objective
from evosearch.tuning.samplers import propose
from evosearch.tuning.trials import Trial, clearly_behind

_FAILURES_THAT_STOP = 3


class Tuning:
    def __init__(self, plan: Plan, team: Team) -> None:
        self.trials: list[Trial] = []
        self.ledger = Ledger(team.storage, plan.name, plan.space)
        self.scorer = Objective(plan.search.objective, plan.settings.env.threshold)
        self._plan = plan
        self._team = team
        self._queue = deque(plan.queue)

    @property
    def unstarted(self) -> int:
        """Trials still to be started or resumed."""
        return len(self._interrupted()) + max(self._plan.search.trials - len(self.trials), 0)

    @property
    def best(self) -> float | None:
        return max((t.score for t in self.trials if t.state == "complete"), default=None)

    def refresh(self) -> None:
        self.trials = self.ledger.load()

    def add(self, trial: Trial) -> None:
        """In a turn."""
        self.ledger.add(trial)
        self.trials.append(trial)

    def suspend(self) -> None:
        """In a turn: marks the trials that no other process has, and gives up this one's."""
        self.refresh()
        self._team.change(jobs=[])
        for trial in self._interrupted():
            if trial.state == "running":
                self._update(replace(trial, state="killed"))

    def jobs(self, has_time: Callable[[], bool]) -> Iterator[Job | None]:
        """Each is chosen when asked for. None stands for none now, while others are training."""
        team, takes_new = self._team, True
        while True:
            self._stop_if_all_fail_alike()
            takes_new = takes_new and has_time()
            wants_new = takes_new and len(self.trials) < self._plan.search.trials
            if wants_new or self._interrupted():
                yield team.turn(partial(self._take, wants_new))
            elif any(not trial.finished for trial in self.trials) or self._others_want_more():
                yield None
            else:
                return

    def record(self, outcome: Outcome) -> None:
        self._team.turn(partial(self._record, outcome))
        self._stop_if_all_fail_alike()

    def require_a_result(self) -> None:
        if self.best is None:
            failures = self._team.failures
            last = failures[-1].reason if failures else "`evosearch list STUDY` shows why."
            raise UserError(f"No trial of {self._plan.name} is complete. {last}")

    def _others_want_more(self) -> bool:
        enough = max(len(self.trials), self._plan.search.trials)
        return any(member.size > enough for member in self._team.others)

    def _interrupted(self) -> list[Trial]:
        return [t for t in self.trials if not t.finished and self._team.is_open(_name(t))]

    def _take(self, wants_new: bool) -> Job | None:
        """Interrupted trials, then queued settings, then the sampler's."""
        self.refresh()
        if self._team.selection:
            return None
        if interrupted := self._interrupted():
            trial = interrupted[0]
            if trial.state != "running":
                self._update(replace(trial, state="running"))
        elif wants_new and len(self.trials) < self._plan.search.trials:
            self.add(trial := self._queued() or self._sampled())
        else:
            return None
        self._team.hold(_name(trial))
        return replace(self._job(trial), is_new=not interrupted)

    def _record(self, outcome: Outcome) -> None:
        self.refresh()
        trial = self.trials[int(outcome.job.tags[Tag.TRIAL])]
        failure = None
        if trial.finished:  # in a turn whose answer was lost
            pass
        elif self._team.selection:  # which goes by the trials that it began with
            self._update(replace(trial, state="killed"))
        else:
            scores = self.scorer.scores(outcome.repeats)
            steps = self.scorer.steps_to_threshold(outcome.repeats)
            failure = outcome.ending if outcome.state == "failed" else None
            trial = replace(trial, state=outcome.state, scores=scores, steps_to_threshold=steps)
            self._update(trial, failure.reason if failure else None)
        self._team.release(_name(trial), failure)

    def _stop_if_all_fail_alike(self) -> None:
        reasons = [str(failure.reason) for failure in self._team.failures]
        if len(reasons) >= _FAILURES_THAT_STOP and self.best is None:
            kinds = {re.sub(r"\d+", "", reason.partition("\n")[0]) for reason in reasons}
            if len(kinds) == 1:
                raise UserError(f"The first trials all failed alike. {reasons[-1]}")

    def _update(self, trial: Trial, reason: str | None = None) -> None:
        self.ledger.update(trial, reason)
        self.trials[trial.number] = trial

    def _queued(self) -> Trial | None:
        """Looks on from the last that it found tried, since a grid sampler's queue is long."""
        while self._queue and any(trial.params == self._queue[0].params for trial in self.trials):
            self._queue.popleft()
        if not self._queue:
            return None
        return Trial(len(self.trials), self._queue[0].params, self._queue[0].reference)

    def _sampled(self) -> Trial:
        plan = self._plan
        trial = propose(plan.space, plan.search, self.trials, plan.settings.seed)
        try:
            return replace(trial, params=effective(plan.recipe, plan.space, trial.params))
        except UserError:  # values that are valid alone but not together: `_job` says why
            return trial

    def _job(self, trial: Trial) -> Job:
        plan = self._plan
        try:
            settings, refusal = plan.trial_settings(trial.params), None
        except UserError as error:
            settings, refusal = plan.trial_settings({}), str(error)
        labels = {Tag.TRIAL: str(trial.number), Tag.PARAMS: json.dumps(trial.params)}
        if trial.reference:
            labels[Tag.REFERENCE] = trial.reference
        # A trial that is behind on return may still belong on a Pareto front.
        prunable = plan.search.pruner != "none" and plan.search.objective != "pareto"
        # On a GPU a trial's repeats run side by side, which costs less than waiting for each.
        prunable = prunable and not plan.repeats_on_gpu
        return Job(
            _name(trial),
            "trial",
            settings,
            plan.start,
            labels,
            plan.search.trial_share,
            self.scorer,
            self._behind if prunable and not trial.reference else None,
            refusal,
        )

    def _behind(self, repeats: Sequence[Repeat]) -> bool:
        return clearly_behind(self.scorer.scores(repeats), self.trials)


def _name(trial: Trial) -> str:
    return f"trial {trial.number}"
