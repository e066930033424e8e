"""How a process joins a sweep, and leaves true states behind however it ends."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from filelock import FileLock

from evosearch.cluster.coordinator import Coordinator, LeaseLostError, Node
from evosearch.cluster.launchers import SHARED_STORE
from evosearch.cluster.record import SweepRecord
from evosearch.core.processes import sigterm_as_interrupt
from evosearch.errors import UserError
from evosearch.reporting.progress import sweep_progress
from evosearch.runs.recovery import ending_after
from evosearch.sweeps.context import Sweep, SweepContext
from evosearch.tracking.errors import RefusedError, StoreError, disk_errors
from evosearch.tracking.store import Store

log = logging.getLogger(__name__)

_WAIT_SECONDS = 1.0
_OUTAGE_PAUSE_SECONDS = 15.0
_MOST_OUTAGES = 40


class Participant[Record: SweepRecord]:
    """With an `edition` it helps with that record as it stands. Without, it is a new command."""

    def __init__(
        self, sweep: Sweep[Record], cores: int, edition: int | None = None, *, quiet: bool = False
    ) -> None:
        self._sweep, self._cores, self._edition, self._quiet = sweep, cores, edition, quiet

    def take_part(
        self, work: Callable[[SweepContext[Record]], bool], *, outlast_outages: bool = False
    ) -> Record:
        """Gives the record once the sweep has ended. `work` gives whether to begin again."""
        outages = 0
        while True:
            try:
                if record := self._attend(work):
                    return record
                self._edition = None
            except LeaseLostError as error:
                log.warning("%s It joins them again.", error)
            except StoreError as error:
                outages += 1
                is_hopeless = isinstance(error, RefusedError) or outages > _MOST_OUTAGES
                if is_hopeless or not (outlast_outages and self._edition):
                    raise
                log.warning("%s Trying again.", str(error).partition("\n")[0])
                time.sleep(_OUTAGE_PAUSE_SECONDS)

    def _attend(self, work: Callable[[SweepContext[Record]], bool]) -> Record | None:
        """None means to begin again."""
        sweep, store = self._sweep, Store()
        folder = store.sweep_folder(sweep.name)
        with disk_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "opening.lock"):  # SQLite cannot be created by two at once
                record = sweep.open(folder, self._edition)
        coordinator = Coordinator(record, folder, Node(sweep.lease, self._cores, sweep.size))
        with closing(record.storage), sigterm_as_interrupt(), coordinator.alive():
            self._join(store, coordinator)
            if not coordinator.me.has_joined:
                return None if record.is_superseded and not self._edition else record
            self._edition = record.edition
            with sweep_progress(sweep.name, sweep.size, quiet=self._quiet) as display:
                context = SweepContext(sweep, store, coordinator, display)
                try:
                    coordinator.transaction(context.bookkeeper.mark_orphans)
                    wants_more = work(context)
                except BaseException as error:
                    with suppress(UserError):  # The store may be what broke.
                        coordinator.transaction(partial(_give_up, context, error))
                    raise
            with suppress(StoreError):  # The work is done, and the lease will expire.
                coordinator.transaction(partial(coordinator.update, has_joined=False))
        return None if wants_more else record

    def _join(self, store: Store, coordinator: Coordinator[Record]) -> None:
        _ = store.client  # Importing MLflow takes seconds, too long to spend in a transaction.
        enter, told = partial(self._enter, store, coordinator), ""
        while (reason := coordinator.transaction(enter)) is not None:
            if reason and reason != told:
                log.warning("%s", told := reason)
            time.sleep(_WAIT_SECONDS)

    def _enter(self, store: Store, coordinator: Coordinator[Record]) -> str | None:
        """Gives the reason to wait, if there is one. It is empty for a short wait."""
        sweep, record = self._sweep, coordinator.record
        if self._edition is None:
            if reason := self._check_shared_store(store, coordinator):
                return reason
            if record.is_superseded or sweep.must_start_over(store, record):
                record.set("superseded", True)
                return None
            if record.state == "complete" and coordinator.is_selecting:
                # Wait until every node has left the old selection, or this one would join it.
                return ""
            if reason := sweep.begin(store, coordinator):
                return reason
        elif record.state == "killed":
            sweep.set_state(store, record, "running")
        coordinator.update(has_joined=record.state == "running")
        return None

    def _check_shared_store(self, store: Store, coordinator: Coordinator[Record]) -> str | None:
        """Refuses to join nodes that use another store, once they have shown to be alive."""
        for node in coordinator.others:
            if not store.with_prefix(coordinator.record.parent_id, deleted=True):
                obstacle = f"logs to another store than {store}"
            elif store.database and node.host != coordinator.me.host:
                obstacle = f"machines cannot share the SQLite store {store}"
            else:
                continue
            name = self._sweep.name
            if coordinator.was_seen_alive(node):
                raise UserError(f"{name} is running on {node.host}, and {obstacle}. {SHARED_STORE}")
            return f"Waiting to see whether {name} still runs on {node.host}."
        return None


def _give_up[Record: SweepRecord](context: SweepContext[Record], error: BaseException) -> None:
    """In a transaction. The last node to leave records why the sweep stopped."""
    context.coordinator.release_all()
    context.coordinator.update(has_joined=False)
    context.bookkeeper.mark_orphans("Its sweep was stopped.")
    if not context.coordinator.others and context.record.state == "running":
        state, reason = ending_after(error)
        # Only a refusal fails a sweep. Another error, such as Slurm's time limit, is the node's.
        context.set_state(state if isinstance(error, UserError) else "killed", reason)
