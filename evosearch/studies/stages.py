"""Trials, selection and publishing in turn, against the clock and in view of the user."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from evosearch.records import RunRecord
from evosearch.reporting import text
from evosearch.reporting.progress import SweepDisplay
from evosearch.rollout.backend import worker_count
from evosearch.studies import tags
from evosearch.studies.plan import Plan
from evosearch.studies.publish import publish
from evosearch.studies.reading import read_study
from evosearch.studies.runner import Job, Runner
from evosearch.studies.selection import Retraining, finished_count, select
from evosearch.studies.tuning import Tuning
from evosearch.tracking.store import Store, StoreError

_SAFETY = 1.15  # finalists are better than the average trial, and their episodes often longer
_PARENT_METRICS = ("validation/return", "test/return", "test/saved_return")


class Stages:
    def __init__(
        self,
        store: Store,
        plan: Plan,
        parent: RunRecord,
        tuning: Tuning,
        display: SweepDisplay,
        started: float,
    ) -> None:
        self._store, self._plan, self._parent = store, plan, parent
        self._tuning, self._display = tuning, display
        self._search = search = plan.search
        self._cores = worker_count(plan.settings.workers)
        self._runner = Runner(store, parent, self._cores, search.retries, search.hang_timeout)
        self._timeout = search.timeout or math.inf
        self._deadline = started + self._timeout

    def run(self) -> None:
        self._announce()
        with closing(self._runner):
            self._tune()
            self._select()
        self._display.update(stage="writing the report", seconds_left=0)
        study = read_study(self._store, self._plan.name)
        if not study.selections:
            raise StoreError(
                "The winner is not in the store. If its trial was deleted in MLflow, restore it "
                "there; if the disk is full, make room. Then run the same command again."
            )
        publish(self._store, study)
        winner = study.selections[-1].winner
        metrics = {name: winner.metrics[name] for name in _PARENT_METRICS}
        self._store.finish(self._parent.run_id, "complete", metrics=metrics)

    def _announce(self) -> None:
        plan, search, note = self._plan, self._search, self._display.note
        budget = plan.trial_settings({}).budget
        size = (
            text.plural(budget.generations, "generation")
            if budget.generations
            else f"{text.count(budget.steps)} steps"
        )
        note(
            f"Study {plan.name}: {text.plural(search.trials, 'trial')} of {size} on "
            f"{text.plural(plan.settings.repeats, 'seed')}, chosen by {search.sampler}, with "
            f"{text.plural(self._cores, 'worker')} on the {plan.identity['backend']} back end."
        )
        for key, sweep in plan.space.texts.items():
            note(f"  {key}={sweep}")
        note(
            f"Then, on the full budget: the best {search.finalists} and the defaults on "
            f"{text.plural(search.selection_repeats, 'fresh seed')}; winner and baseline on "
            f"{search.final_repeats} more, tested in Gymnasium."
        )
        if done := finished_count(self._tuning.trials):
            note(f"Going on from {text.plural(done, 'finished trial')}.")

    def _tune(self) -> None:
        tuning = self._tuning
        try:
            for outcome in self._runner.run(tuning.jobs(self._has_time), self._watch_trials):
                tuning.record(outcome)
                if outcome.state == "failed":
                    self._note_failure(outcome.job, outcome.reason)
        finally:
            tuning.suspend()
        tuning.require_a_result()
        self._display.update(done=finished_count(tuning.trials), best=tuning.best)
        if tuning.unstarted:
            self._display.note(
                f"search.timeout leaves {text.plural(tuning.unstarted, 'trial')} for another "
                "time. The same command goes on with them."
            )

    def _note_failure(self, job: Job, reason: str | None) -> None:
        headline = str(reason).partition("\n")[0]
        self._display.note(f"{job.name} failed: {headline}")

    @property
    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def _ending(self) -> float:
        """Under a tight limit the trials keep half of the time, and there are fewer finalists."""
        pace = self._runner.pace
        return pace.ending(pace.fitted(self._search, self._timeout / 2))

    def _trial_seconds(self, more_trials: float) -> float:
        repeats = self._runner.repeats_left + more_trials * self._plan.settings.repeats
        return self._runner.pace.seconds(repeats, self._search.trial_share)

    def _has_time(self, more_trials: int = 1) -> bool:
        """Always, until one trial is complete: there must be a winner."""
        needed = _SAFETY * self._ending + (self._trial_seconds(more_trials) if more_trials else 0)
        return self._tuning.best is None or needed < self._time_left

    def _watch_trials(self) -> bool:
        tuning, left = self._tuning, None
        if self._runner.pace.known:
            scored = [len(trial.scores) for trial in tuning.trials if trial.scores]
            unpruned = sum(scored) / len(scored) / self._plan.settings.repeats if scored else 1
            left = self._trial_seconds(tuning.unstarted * unpruned) + self._ending
            left = min(left, max(self._time_left, self._ending))
        done = finished_count(tuning.trials)
        self._display.update(stage="trials", done=done, best=tuning.best, seconds_left=left)
        return not self._has_time(more_trials=0)

    def _select(self) -> None:
        trials, pace = self._tuning.trials, self._runner.pace
        seen = str(finished_count(trials))
        earlier = read_study(self._store, self._plan.name).selections
        if any(selection.winner.tags[tags.SELECTION] == seen for selection in earlier):
            return
        search = pace.fitted(self._search, self._time_left)
        if search != self._search:
            self._display.note(
                f"search.timeout has room for {text.plural(search.finalists, 'finalist')} "
                f"on {text.plural(search.selection_repeats, 'seed')}."
            )
        if (late := pace.ending(search) - self._time_left) > 0:
            self._display.note(
                f"Selecting and testing a winner may pass search.timeout by {text.duration(late)}. "
                "A smaller budget would shorten them."
            )
        select(trials, search, self._plan.settings.seed, partial(self._train, seen))

    def _train(self, seen: str, retrainings: Sequence[Retraining]) -> list[tuple[float, ...]]:
        plan, pace, scorer = self._plan, self._runner.pace, self._tuning.scorer
        jobs = [
            Job(
                f"{r.role}: trial {r.trial.number} of {seen}, {text.plural(r.repeats, 'seed')}",
                r.role,
                plan.recipe.settings({**r.trial.params, "seed": r.seed, "repeats": r.repeats}),
                plan.start,
                {tags.TRIAL: str(r.trial.number), tags.SELECTION: seen},
                scorer=scorer,
            )
            for r in retrainings
        ]
        racing = retrainings[0].role == "finalist"

        def watch() -> bool:
            left = pace.seconds(self._runner.repeats_left, tested=not racing)
            left += pace.seconds(2 * self._search.final_repeats, tested=True) if racing else 0
            stage = "retraining the finalists" if racing else "testing the winner"
            self._display.update(stage=stage, seconds_left=left if pace.known else None)
            return False

        scores = {}
        for outcome in self._runner.run_all(jobs, watch):
            scores[outcome.job] = scorer.scores(outcome.repeats)
            if outcome.state == "failed":
                self._note_failure(outcome.job, outcome.reason)
        return [scores[job] for job in jobs]
