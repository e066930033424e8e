"""A search's trials, selection and publishing in turn, against the clock."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial

from evosearch.cluster.trial_store import TrialStore
from evosearch.core import seeds
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.execution.job import Job
from evosearch.execution.runner import Runner
from evosearch.reporting import text
from evosearch.results.records import Choice, JobStatus, Role
from evosearch.runs.studies import study_of
from evosearch.sweeps.context import SweepContext
from evosearch.sweeps.envs import naming
from evosearch.sweeps.plan import Plan
from evosearch.sweeps.publish import publish, publish_record, winners_metrics
from evosearch.sweeps.trial_queue import TrialQueue
from evosearch.training import experiment
from evosearch.tuning.pooling import pooled
from evosearch.tuning.selection import choose
from evosearch.tuning.trials import DEFAULTS, Trial, best_score, finished_count

_SAFETY = 1.1


def note_trials_left(count: float, context: SweepContext[TrialStore]) -> None:
    context.display.note(
        f"search.timeout leaves {text.plural(math.ceil(count), 'trial')} for another time. "
        "The same command goes on with them."
    )


class SearchDriver:
    """Every node goes through these stages. The first to reach the selection chooses the winner,
    and thereby ends the trials for all."""

    def __init__(
        self, plan: Plan, context: SweepContext[TrialStore], elapsed: Callable[[], float]
    ) -> None:
        self._plan, self._search, self._context = plan, plan.search, context
        self._coordinator, self._record = context.coordinator, context.record
        self._queue = TrialQueue(plan, context.coordinator)
        limits = plan.search.retries, plan.search.hang_timeout, plan.repeats_on_gpu
        self._runner = Runner(context.bookkeeper, context.coordinator.me.cores, *limits)
        self._estimate = self._runner.estimate
        self._estimate.envs = plan.search.parts
        self._repeats = plan.search.parts * plan.settings.repeats  # in each trial
        self._timeout, self._elapsed = plan.search.timeout or math.inf, elapsed

    def run(self) -> bool:
        """Gives whether another node's selection cut short trials that this one has time for."""
        with closing(self._runner):
            is_leading = None
            while is_leading is None:
                self._runner.run(self._queue.jobs(self._affordable), self._should_end_trials)
                was_called = self._coordinator.is_selecting
                is_leading = self._coordinator.transaction(partial(self._enter, was_called))
            self._context.show()
            unstarted = self._queue.unstarted
            wants_more = not is_leading and unstarted > 0 and self._affordable() >= 1
            if unstarted and not wants_more:
                note_trials_left(unstarted, self._context)
            self._test(Choice(**self._record.attrs["choice"]))
        self._context.display.update(stage="writing the report", seconds_left=0)
        self._context.wait_until(self._try_to_publish)
        return wants_more

    def _enter(self, was_called: bool) -> bool | None:
        """In a transaction: enters the selection, and gives whether this node has begun it.

        None means that the node which began one has gone, so that the trials go on.
        """
        trials, has_begun = self._trials, self._coordinator.is_selecting
        if best_score(trials) is None:
            raise UserError(f"No trial of {self._plan.name} is complete. {trials[-1].reason}")
        if was_called and not has_begun:
            return None
        # One node decides for all: another CPU could round a near tie the other way, and a later
        # command could have time for other seeds than the baseline was tested on.
        if self._record.attrs.get("choice", {}).get("trials") != finished_count(trials):
            seconds = max(self._time_left, self._ending_seconds)
            repeats = self._estimate.final_repeats(self._search.final_repeats, seconds)
            choice = choose(self._plan.scheduler.space, trials, repeats)
            if self._search.envs or self._search.metric:  # It would widen intervals of returns.
                choice = replace(choice, noise=None)
            self._record.set("choice", asdict(choice))
        self._coordinator.update(is_selecting=True)
        return not has_begun

    @property
    def _trials(self) -> Sequence[Trial]:
        return pooled(self._record.trials, self._search.envs)

    @property
    def _time_left(self) -> float:
        return self._timeout - self._elapsed()

    @property
    def _ending_seconds(self) -> float:
        """Under a tight limit the trials keep half of the time, and the test has fewer seeds."""
        estimate = self._estimate
        return estimate.ending(
            estimate.final_repeats(self._search.final_repeats, self._timeout / 2)
        )

    @property
    def _seconds_for_trials(self) -> float:
        return self._time_left - _SAFETY * self._ending_seconds

    def _affordable(self) -> float:
        """How many more trials on the full budget fit, after those under way."""
        if not self._estimate.known:
            return math.inf
        cores, repeats = self._estimate.cores, self._repeats
        rounds = self._seconds_for_trials / self._estimate.seconds(cores)
        # Many cores make room for many trials, but for none that is longer than the time left.
        room = (rounds * cores - self._runner.repeats_left) / repeats
        return room if rounds >= 1 else min(room, rounds)

    def _should_end_trials(self) -> bool:
        self._context.keep_up()
        self._estimate.nodes, left = 1 + len(self._coordinator.working), None
        if self._estimate.known:
            own_trials = self._queue.unstarted * self._coordinator.own_share
            repeats = self._runner.repeats_left + own_trials * self._repeats
            left = self._estimate.seconds(repeats) + self._ending_seconds
            left = min(left, max(self._time_left, self._ending_seconds))
        self._context.display.update(stage="trials", seconds_left=left)
        is_late = self._time_left < self._ending_seconds
        return self._coordinator.is_selecting or (is_late and best_score(self._trials) is not None)

    def _test(self, choice: Choice) -> None:
        """Trains the winner and the defaults on the same held-out seeds, and tests them."""
        if self._record.attrs.get("selected") == choice.trials:
            return
        repeats, display = choice.repeats, self._context.display
        if repeats < self._search.final_repeats:
            display.note(f"search.timeout has room to test the winner on {repeats} seeds.")
        if (late := self._estimate.ending(repeats) - self._time_left) > 0.05 * self._timeout:
            display.note(
                f"Testing the winner may pass search.timeout by {text.duration(late)}. "
                "A smaller budget would shorten it."
            )
        winners = self._final_jobs("winner", choice.winner, choice)
        baselines = self._final_jobs("baseline", DEFAULTS, choice)
        jobs = winners if choice.winner == DEFAULTS else winners + baselines

        def watch(repeats_left: float) -> None:
            left = self._estimate.seconds(repeats_left, tested=True)
            display.update(stage="testing the winner", seconds_left=left)

        self._context.run_all(self._runner, jobs, watch)
        for job in winners:
            if (winner := self._record.job(job.status.name)) and winner.state == "failed":
                with naming(winner.tags.get(Tag.ENV)):
                    raise UserError(
                        f"The winner, trial {choice.winner}, failed on its held-out seeds. "
                        f"{winner.reason}"
                    )
        self._coordinator.transaction(partial(self._record.set, "selected", choice.trials))

    def _final_jobs(self, role: Role, number: int, choice: Choice) -> list[Job]:
        """One for each env."""
        params, repeats = self._trials[number].params, choice.repeats
        name = f"{role}: trial {number} of {choice.trials}, {text.plural(repeats, 'seed')}"
        status = JobStatus(name, role, {Tag.TRIAL: str(number), Tag.SELECTION: str(choice.trials)})
        held_out, jobs = seeds.derive(self._plan.settings.seed, "final", choice.trials), []
        for env, plan in self._plan.parts.items():
            settings = plan.recipe.settings(params | {"seed": held_out, "repeats": repeats})
            sized = experiment.sized(settings)
            jobs.append(
                Job(status.on(env), sized, plan.start, plan.objective, planned=plan.settings)
            )
        return jobs

    def _try_to_publish(self) -> bool:
        """Gives whether the study is complete. The node that takes this job does it for all."""
        context, coordinator, store = self._context, self._coordinator, self._context.store
        job, record = JobStatus("publishing", "study"), self._record

        def take() -> bool:
            return record.state != "complete" and coordinator.take(job)

        def complete() -> None:
            context.set_state("complete")  # again, as a command that joined has reopened it
            coordinator.release_all()

        if coordinator.is_available(job.name) and coordinator.transaction(take):
            coordinator.transaction(context.bookkeeper.mark_orphans)
            publish_record(store, record, "complete")
            study = study_of(store, store.get(record.parent_id))
            publish(store, replace(study, settings=self._plan.settings))  # with its secrets
            store.finish(record.parent_id, "complete", metrics=winners_metrics(study))
            store.require_delivered(record.parent_id)
            coordinator.transaction(complete)
        return record.state == "complete"
