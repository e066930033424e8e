"""The trials of a study: which comes next, and what became of each."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from evosearch.errors import UserError
from evosearch.results import Repeat
from evosearch.studies import tags
from evosearch.studies.ledger import Ledger
from evosearch.studies.objectives import Scorer
from evosearch.studies.plan import Plan, effective
from evosearch.studies.runner import Job, Outcome
from evosearch.studies.samplers import propose
from evosearch.studies.trials import Trial, clearly_behind

_FAILURES_THAT_STOP = 3


class Tuning:
    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self.trials = ledger.load()
        self.scorer = Scorer(plan.search.objective, plan.settings.env.threshold)
        self._plan = plan
        self._ledger = ledger
        self._failures: list[str] = []

    @property
    def unstarted(self) -> int:
        """Trials still to be started or resumed."""
        interrupted = sum(trial.state == "killed" for trial in self.trials)
        return interrupted + max(self._plan.search.trials - len(self.trials), 0)

    @property
    def best(self) -> float | None:
        return max((t.score for t in self.trials if t.state == "complete"), default=None)

    def add(self, trial: Trial) -> None:
        self._ledger.add(trial)
        self.trials.append(trial)

    def suspend(self) -> None:
        """Marks the trials that no worker has any more."""
        for trial in self.trials:
            if trial.state == "running":
                self._update(replace(trial, state="killed"))

    def jobs(self, has_time: Callable[[], bool]) -> Iterator[Job]:
        """Interrupted trials, then queued settings, then the sampler's, each chosen when asked."""
        for trial in list(self.trials):
            if not trial.finished:
                self._update(replace(trial, state="running"))
                yield self._job(trial)
        plan = self._plan
        tried = [trial.params for trial in self.trials]
        queue = (queued for queued in plan.queue if queued.params not in tried)
        while len(self.trials) < plan.search.trials and has_time():
            if queued := next(queue, None):
                self.add(Trial(len(self.trials), queued.params, queued.reference))
            else:
                self.add(self._sampled())
            yield self._job(self.trials[-1])

    def record(self, outcome: Outcome) -> None:
        trial = replace(
            self.trials[int(outcome.job.tags[tags.TRIAL])],
            state=outcome.state,
            scores=self.scorer.scores(outcome.repeats),
            steps_to_threshold=self.scorer.steps_to_threshold(outcome.repeats),
        )
        self._update(trial, outcome.reason if outcome.state == "failed" else None)
        if outcome.state == "failed" and outcome.reason and self.best is None:
            self._failures.append(outcome.reason)
            kinds = {re.sub(r"\d+", "", reason.partition("\n")[0]) for reason in self._failures}
            if len(self._failures) >= _FAILURES_THAT_STOP and len(kinds) == 1:
                raise UserError(f"The first trials all failed alike. {outcome.reason}")

    def require_a_result(self) -> None:
        if self.best is None:
            last = self._failures[-1] if self._failures else "`evosearch list STUDY` shows why."
            raise UserError(f"No trial of {self._plan.name} is complete. {last}")

    def _update(self, trial: Trial, reason: str | None = None) -> None:
        self._ledger.update(trial, reason)
        self.trials[trial.number] = trial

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
        labels = {tags.TRIAL: str(trial.number), tags.PARAMS: json.dumps(trial.params)}
        if trial.reference:
            labels[tags.REFERENCE] = trial.reference
        # A trial that is behind on return may still belong on a Pareto front.
        prunable = plan.search.pruner != "none" and plan.search.objective != "pareto"
        return Job(
            f"trial {trial.number}",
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
