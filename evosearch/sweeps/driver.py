"""A search's trials, selection and publishing in turn, against the clock."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from evosearch.cluster.trial_store import TrialStore
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.execution.job import Job
from evosearch.execution.runner import Runner
from evosearch.reporting import text
from evosearch.results.records import JobStatus
from evosearch.runs.studies import study_of
from evosearch.sweeps.context import SweepContext
from evosearch.sweeps.plan import Plan
from evosearch.sweeps.publish import publish, publish_record
from evosearch.sweeps.trial_queue import TrialQueue
from evosearch.tuning.selection import Retraining, select
from evosearch.tuning.trials import best_score, finished_count

_SAFETY = 1.15  # finalists are better than the average trial, and their episodes often longer
_SELECTION_SIZES = {"finalists", "selection_repeats"}
_PARENT_METRICS = ("validation/return", "test/return", "test/saved_return")


def note_trials_left(count: int, context: SweepContext[TrialStore]) -> None:
    context.display.note(
        f"search.timeout leaves {text.plural(count, 'trial')} for another time. "
        "The same command goes on with them."
    )


class SearchDriver:
    """Every node goes through these stages. The first to reach the selection sets its sizes, and
    thereby ends the trials for all."""

    def __init__(
        self, plan: Plan, context: SweepContext[TrialStore], elapsed: Callable[[], float]
    ) -> None:
        self._plan, self._search, self._context = plan, plan.search, context
        self._coordinator, self._record = context.coordinator, context.record
        self._queue = TrialQueue(plan, context.coordinator)
        limits = plan.search.retries, plan.search.hang_timeout, plan.repeats_on_gpu
        self._runner = Runner(context.bookkeeper, context.coordinator.me.cores, *limits)
        self._estimate = self._runner.estimate
        self._timeout, self._elapsed = plan.search.timeout or math.inf, elapsed

    def run(self) -> bool:
        """Gives whether another node's selection cut short trials that this one has time for."""
        with closing(self._runner):
            is_leading = None
            while is_leading is None:
                self._runner.run(self._queue.jobs(self._has_time), self._should_end_trials)
                was_called = self._coordinator.selection is not None
                is_leading = self._coordinator.transaction(partial(self._enter, was_called))
            self._context.show()
            unstarted = self._queue.unstarted
            wants_more = not is_leading and unstarted > 0 and self._has_time()
            if unstarted and not wants_more:
                note_trials_left(unstarted, self._context)
            self._select()
        self._context.display.update(stage="writing the report", seconds_left=0)
        self._context.wait_until(self._try_to_publish)
        return wants_more

    def _enter(self, was_called: bool) -> bool | None:
        """In a transaction: enters the selection, and gives whether this node has begun it.

        None means that the node which began one has gone, so that the trials go on.
        """
        trials, theirs = self._record.trials, self._coordinator.selection
        if best_score(trials) is None:
            raise UserError(f"No trial of {self._plan.name} is complete. {trials[-1].reason}")
        if was_called and theirs is None:
            return None
        ours = self._estimate.fitted(self._search, self._time_left)
        self._coordinator.update(selection=theirs or ours.model_dump(include=_SELECTION_SIZES))
        return theirs is None

    @property
    def _time_left(self) -> float:
        return self._timeout - self._elapsed()

    @property
    def _ending_seconds(self) -> float:
        """Under a tight limit the trials keep half of the time, and there are fewer finalists."""
        return self._estimate.ending(self._estimate.fitted(self._search, self._timeout / 2))

    def _trial_seconds(self, more_trials: float) -> float:
        repeats = self._runner.repeats_left + more_trials * self._plan.settings.repeats
        return self._estimate.seconds(repeats, self._search.trial_share)

    def _has_time(self, for_another_trial: bool = True) -> bool:
        """Always, until one trial is complete: there must be a winner."""
        trial = self._trial_seconds(1) if for_another_trial else 0
        needed = _SAFETY * self._ending_seconds + trial
        return best_score(self._record.trials) is None or needed < self._time_left

    def _should_end_trials(self) -> bool:
        self._context.keep_up()
        self._estimate.nodes, left = 1 + len(self._coordinator.working), None
        if self._estimate.known:
            scored = [len(trial.scores) for trial in self._record.trials if trial.scores]
            unpruned = sum(scored) / len(scored) / self._plan.settings.repeats if scored else 1
            own_trials = self._queue.unstarted * self._coordinator.own_share
            left = self._trial_seconds(own_trials * unpruned) + self._ending_seconds
            left = min(left, max(self._time_left, self._ending_seconds))
        self._context.display.update(stage="trials", seconds_left=left)
        return bool(self._coordinator.selection) or not self._has_time(for_another_trial=False)

    def _select(self) -> None:
        trials, note = self._record.trials, self._context.display.note
        seen = finished_count(trials)
        if self._record.attrs.get("selected") == seen:
            return
        search = self._search.model_copy(update=self._coordinator.selection)
        if search != self._search:
            note(
                f"search.timeout has room for {text.plural(search.finalists, 'finalist')} "
                f"on {text.plural(search.selection_repeats, 'seed')}."
            )
        if (late := self._estimate.ending(search) - self._time_left) > 0:
            note(
                f"Selecting and testing a winner may pass search.timeout by {text.duration(late)}. "
                "A smaller budget would shorten them."
            )
        select(trials, search, self._plan.settings.seed, partial(self._train, seen))
        self._coordinator.transaction(partial(self._record.set, "selected", seen))

    def _train(self, seen: int, retrainings: Sequence[Retraining]) -> list[Sequence[float]]:
        plan, estimate, jobs = self._plan, self._estimate, []
        for r in retrainings:
            name = f"{r.role}: trial {r.trial.number} of {seen}, {text.plural(r.repeats, 'seed')}"
            tags = {Tag.TRIAL: str(r.trial.number), Tag.SELECTION: str(seen)}
            settings = plan.recipe.settings(r.trial.params | {"seed": r.seed, "repeats": r.repeats})
            jobs.append(
                Job(
                    JobStatus(name, r.role, tags),
                    settings,
                    plan.start,
                    plan.objective,
                    planned=plan.settings,
                )
            )
        is_race = retrainings[0].role == "finalist"

        def watch(repeats_left: float) -> None:
            left = estimate.seconds(repeats_left, tested=not is_race)
            left += estimate.seconds(2 * self._search.final_repeats, tested=True) if is_race else 0
            stage = "retraining the finalists" if is_race else "testing the winner"
            self._context.display.update(stage=stage, seconds_left=left if estimate.known else None)

        self._context.run_all(self._runner, jobs, watch)
        return [(self._record.job(job.status.name) or job.status).scores for job in jobs]

    def _try_to_publish(self) -> bool:
        """Gives whether the study is complete. The node that takes this job does it for all."""
        context, coordinator, store = self._context, self._coordinator, self._context.store
        job, record = JobStatus("publishing", "study"), self._record

        def take() -> bool:
            return record.state != "complete" and coordinator.take(job)

        def complete() -> None:
            record.set("state", ["complete", None])
            coordinator.release_all()

        if coordinator.is_available(job.name) and coordinator.transaction(take):
            coordinator.transaction(context.bookkeeper.mark_orphans)
            publish_record(store, record, "complete")
            study = study_of(store, store.get(record.parent_id))
            publish(store, replace(study, settings=self._plan.settings))  # with its secrets
            metrics = {name: study.selections[-1].winner.metrics[name] for name in _PARENT_METRICS}
            store.finish(record.parent_id, "complete", metrics=metrics)
            store.require_delivered(record.parent_id)
            coordinator.transaction(complete)
        return record.state == "complete"
