"""A search from start to end. Running it again resumes, extends or joins it, or only reads it."""

import logging
import shlex
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from evosearch.cluster.coordinator import BEATS_PER_LEASE, Coordinator
from evosearch.cluster.launchers import Launcher
from evosearch.cluster.storage import open_storage
from evosearch.cluster.trial_store import TrialStore
from evosearch.config.compose import Recipe
from evosearch.core.secrets import redact
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.execution.job import JobHooks
from evosearch.provenance.identity import require_same
from evosearch.reporting import text
from evosearch.results.records import RunRecord, State, StudyRecord
from evosearch.runs.studies import study_of
from evosearch.sweeps import resuming
from evosearch.sweeps.context import Sweep, SweepContext, retry_failures
from evosearch.sweeps.driver import SearchDriver, note_trials_left
from evosearch.sweeps.launching import run_sweep
from evosearch.sweeps.plan import Plan, make_plan
from evosearch.sweeps.publish import publish_inputs, publish_record
from evosearch.sweeps.trial_queue import TrialQueue
from evosearch.sweeps.winner_file import save_winner
from evosearch.tracking.errors import StoreError
from evosearch.tracking.store import Store
from evosearch.tuning.optuna_terms import directions
from evosearch.tuning.pooling import pooled
from evosearch.tuning.trials import best_score, finished_count

log = logging.getLogger(__name__)
Clock = Callable[[], float]


def run_search(recipe: Recipe, sweeps: Sequence[str] = (), clock: Clock = time.time) -> StudyRecord:
    """In the working directory's store. `sweeps` are overrides in Hydra's sweep syntax."""
    started = clock()
    return run_plan(make_plan(Store(create=False), recipe, sweeps), started, clock=clock)


def run_plan(
    plan: Plan,
    started: float,
    arguments: Sequence[str] = (),
    launcher: Launcher | None = None,
    hooks: JobHooks | None = None,
    clock: Clock = time.time,
) -> StudyRecord:
    """`search.timeout` counts from `started`. `arguments` are kept for the report."""
    record = run_sweep(Search(plan, lambda: clock() - started, arguments), launcher, hooks)
    if record.state != "complete":
        raise UserError(record.reason or f"{plan.name} was stopped. The same command resumes it.")
    dashboard = shlex.join(["optuna-dashboard", redact(record.storage.location)])
    log.info("To browse it in Optuna: %s", dashboard)
    store = Store()
    study = study_of(store, store.get(record.parent_id))
    if plan.search.save:
        save_winner(study, plan.search.save)
        log.info("The winner's settings are in %s.", plan.search.save)
    return study


class Search(Sweep[TrialStore]):
    def __init__(self, plan: Plan, elapsed: Clock, arguments: Sequence[str]) -> None:
        self.name, self.size, self.lease = plan.name, plan.size, plan.search.lease
        self.workers, self.useful_jobs = plan.settings.workers, plan.runs_at_once
        self.backends = plan.backends
        self._plan, self._elapsed, self._arguments = plan, elapsed, arguments
        self._next_sign, self._rivals_sign = 0.0, ("", 0.0)

    def open(self, folder: Path, edition: int | None) -> TrialStore:
        search = self._plan.search
        storage = open_storage(search.storage or str(folder / "journal.log"))
        opening = storage, self.name, directions(search.objective), edition
        return storage.with_retry(lambda: TrialStore(*opening))

    def must_start_over(self, store: Store, record: TrialStore) -> bool:
        return resuming.is_outdated(self._plan, store, record)

    def begin(self, store: Store, coordinator: Coordinator[TrialStore]) -> str | None:
        plan, record = self._plan, coordinator.record
        if record.parent_id:
            resuming.require_same_identity(plan, record.user_attrs["identity"])
        else:
            earlier = resuming.study_to_adopt(plan, store)
            if earlier and self._runs_elsewhere(earlier):
                return (
                    f"{self.name} seems to be running with another storage. Waiting for it to end. "
                    "To add workers to a search, give it the same search.storage on every machine."
                )
            resuming.begin_record(plan, store, record, earlier, self._arguments)
        has_lost_a_test = resuming.retry_purged_tests(store, record)
        if has_lost_a_test or record.state != "complete" or TrialQueue(plan, coordinator).unstarted:
            retry_failures(record)
            resuming.update_command(plan, store, coordinator, self._arguments)
            if not coordinator.others:
                publish_inputs(store, record, plan)
            self.set_state(store, record, "running")
        else:
            log.warning(
                "Nothing was trained, since %s is finished. These are its stored results. "
                "Raise search.trials to extend it, or change the seed for a new study.",
                self.name,
            )
        return None

    def set_state(
        self, store: Store, record: TrialStore, state: State, reason: str | None = None
    ) -> None:
        super().set_state(store, record, state, reason)
        publish_record(store, record, state)

    def work(self, context: SweepContext[TrialStore]) -> bool:
        self.announce(context, text.plural(context.coordinator.me.cores, "worker"))
        return SearchDriver(self._plan, context, self._elapsed).run()

    def announce(self, context: SweepContext[TrialStore], workers: str) -> None:
        plan, search, note = self._plan, self._plan.search, context.display.note
        budget = plan.settings.budget
        size = (
            text.plural(budget.generations, "generation")
            if budget.generations
            else f"{text.count(budget.steps)} steps"
        )
        if search.envs:
            size = "each env's budget"
        if search.trial_share != "auto":
            size = f"{100 * search.trial_share:.3g}% of {size}"
        note(
            f"Study {plan.name}: {text.plural(search.trials, 'trial')} of {size}, each on "
            f"{text.plural(plan.settings.repeats, 'fresh seed')}, chosen by {search.sampler}, with "
            f"{workers} on the {' and the '.join(sorted(plan.backends))} back end."
        )
        if search.envs:
            note(f"Each trial trains on {', '.join(search.envs)}: {plan.size:,} runs in all.")
        for key, sweep in search.space.items():
            note(f"  {key}={sweep}")
        note(
            f"Then the winner and the defaults train on {search.final_repeats} held-out seeds, "
            "and are tested in Gymnasium."
        )
        if done := finished_count(pooled(context.record.trials, search.envs)):
            note(f"Going on from {text.plural(done, 'finished trial')}.")
        if hosts := sorted({node.host for node in context.coordinator.others}):
            note(f"Joining the search on {', '.join(hosts)}.")
        context.show()

    def show_progress(self, context: SweepContext[TrialStore]) -> None:
        parts = context.record.trials
        best = best_score(pooled(parts, self._plan.search.envs))
        context.display.update(done=finished_count(parts), best=best)
        if time.monotonic() >= self._next_sign:
            with suppress(StoreError):
                context.store.tag(context.record.parent_id, Tag.ALIVE, uuid.uuid4().hex[:8])
            self._next_sign = time.monotonic() + self.lease / BEATS_PER_LEASE

    def wants_more(self, context: SweepContext[TrialStore]) -> bool:
        unstarted = TrialQueue(self._plan, context.coordinator).unstarted
        if unstarted and self._plan.search.timeout:
            note_trials_left(unstarted, context)
        return unstarted > 0 and not self._plan.search.timeout

    def require_unchanged(self) -> None:
        for part in self._plan.parts.values():
            require_same(part.identity, part.settings, part.start)

    def _runs_elsewhere(self, parent: RunRecord) -> bool:
        """Nodes with another storage cannot be seen in ours, but they keep changing a tag."""
        sign = parent.tags.get(Tag.ALIVE) if parent.state == "running" else None
        if sign and sign != self._rivals_sign[0]:
            self._rivals_sign = sign, time.monotonic()
        return bool(sign) and time.monotonic() - self._rivals_sign[1] <= self.lease
