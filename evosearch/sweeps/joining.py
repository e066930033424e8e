"""How a process joins a sweep, and leaves true states behind however it ends."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from filelock import FileLock

from evosearch.cluster.coordinator import LeaseLostError, Team
from evosearch.core.processes import sigterm_as_interrupt
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.provenance.identity import digest
from evosearch.reporting.progress import sweep_progress
from evosearch.results.records import RunRecord
from evosearch.sweeps.context import Sitting, Sweep
from evosearch.tracking.errors import RefusedError, StoreError, disk_errors
from evosearch.tracking.store import Store

log = logging.getLogger(__name__)

SHARED_STORE = (
    "Run `mlflow server` where all machines can reach it, and set "
    "MLFLOW_TRACKING_URI=http://HOST:PORT. For a search, also set "
    "search.storage=postgresql://USER@HOST/DATABASE, or keep its journal on a shared disk."
)
_WAIT_SECONDS = 1.0
_OUTAGE_PAUSE_SECONDS = 15.0
_MOST_OUTAGES = 40


class Participant:
    """With a `parent_id` it helps with that run as it stands; without, it is a new command."""

    def __init__(
        self, sweep: Sweep, cores: int, parent_id: str | None = None, *, quiet: bool = False
    ) -> None:
        self._sweep, self._cores, self._quiet = sweep, cores, quiet
        self._parent_id = parent_id
        self._sign: tuple[str, float] = ("", 0.0)

    def take_part(self, work: Callable[[Sitting], bool], *, patient: bool = False) -> RunRecord:
        """Gives the finished parent run. `work` gives whether to begin again.

        A `patient` process outlasts a store that is away for many minutes.
        """
        outages = 0
        while True:
            try:
                store = Store()
                if not self._sit(store, work):
                    assert self._parent_id is not None
                    return store.get(self._parent_id)
                self._parent_id = None
            except LeaseLostError as error:
                log.warning("%s It joins them again.", error)
            except StoreError as error:
                outages += 1
                is_hopeless = isinstance(error, RefusedError) or outages > _MOST_OUTAGES
                if is_hopeless or not (patient and self._parent_id):
                    raise
                log.warning("%s Trying again.", str(error).partition("\n")[0])
                time.sleep(_OUTAGE_PAUSE_SECONDS)

    def _sit(self, store: Store, work: Callable[[Sitting], bool]) -> bool:
        sweep = self._sweep
        plain_name = re.sub(r"[^A-Za-z0-9_-]", "_", sweep.name)[:60]
        folder = store.files / "studies" / f"{plain_name}.{digest(sweep.name)}"
        with disk_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "opening.lock"):  # SQLite cannot be created by two at once
                storage = sweep.open(folder)
            team = Team(storage, folder, sweep.lease, self._cores, sweep.size)
            with closing(storage), sigterm_as_interrupt(), team.alive():
                parent = self._join(store, team)
                self._parent_id = parent.run_id
                if team.me.parent is None:
                    return False
                with (
                    _leaving(sweep, store, team, parent),
                    sweep_progress(sweep.name, sweep.size, quiet=self._quiet) as display,
                ):
                    return work(Sitting(store, team, parent, display))

    def _join(self, store: Store, team: Team) -> RunRecord:
        """The process has a seat afterwards, unless there is nothing to do."""
        _ = store.client  # takes seconds, which the others should not have to wait
        told = None
        while isinstance(entered := team.turn(partial(self._enter, store, team)), str):
            if entered and entered != told:
                log.warning("%s", told := entered)
            time.sleep(_WAIT_SECONDS)
        return entered

    def _enter(self, store: Store, team: Team) -> RunRecord | str:
        """Gives the parent run, or the reason to wait, which is empty for a short wait."""
        sweep = self._sweep
        if self._parent_id:
            parent = store.get(self._parent_id)
            if parent.state in ("complete", "failed"):
                return parent
        else:
            found = sweep.find_parent(store, team.storage)
            if reason := self._strangers(store, team, found) or self._rivals(team, found):
                return reason
            if found and found.state == "complete" and team.selection:
                return ""  # for the last to leave that selection, or they would call us to it
            parent, has_work = sweep.begin(store, team, found)
            if not has_work:
                return parent
            team.new_round()
        if parent.state != "running":
            store.reopen(parent.run_id)
        team.change(parent=parent.run_id)
        return parent

    def _strangers(self, store: Store, team: Team, parent: RunRecord | None) -> str | None:
        """Members with whom this process cannot share a store. They may be long dead."""
        for member in team.others:
            if member.parent != (parent and parent.run_id):
                obstacle = f"logs to another store than {store}"
            elif store.database and member.host != team.me.host:
                obstacle = f"machines cannot share the SQLite store {store}"
            else:
                continue
            if team.has_stirred(member):
                raise UserError(
                    f"{self._sweep.name} is running on {member.host}, and {obstacle}. "
                    + SHARED_STORE
                )
            return f"Waiting to see whether {self._sweep.name} still runs on {member.host}."
        return None

    def _rivals(self, team: Team, parent: RunRecord | None) -> str | None:
        """Processes that work under the same parent run, but cannot be seen in this storage."""
        sign = parent.tags.get(Tag.ALIVE) if parent and parent.state == "running" else None
        if sign is None or sign.partition(" ")[0] == team.storage_id:
            return None
        if sign != self._sign[0]:
            self._sign = sign, time.monotonic()
        if time.monotonic() - self._sign[1] > team.me.lease:
            return None
        return (
            f"{self._sweep.name} seems to be running with another storage. Waiting for it to end. "
            "To add workers to a search, give it the same search.storage on every machine."
        )


@contextmanager
def _leaving(sweep: Sweep, store: Store, team: Team, parent: RunRecord) -> Iterator[None]:
    """Whoever leaves last on an error says so on the parent run."""

    def give_up(error: BaseException) -> None:
        for run in store.find(parent=parent.run_id, state="running"):
            if not team.is_elsewhere(run.tags[Tag.JOB]):
                store.finish(run.run_id, "killed", reason="Its sweep was stopped.")
        if not team.others and store.get(parent.run_id).state == "running":
            interrupted = not isinstance(error, Exception)
            failed = not (interrupted or isinstance(error, StoreError | OSError))
            reason = "Interrupted. The same command resumes it." if interrupted else str(error)
            store.finish(parent.run_id, "failed" if failed else "killed", reason=reason)
        sweep.tidy(team)
        team.change(parent=None)

    try:
        yield
    except BaseException as error:
        with suppress(UserError):  # the store may be what broke; the next start tidies up
            team.turn(partial(give_up, error))
        raise
    with suppress(StoreError):  # the work is done, and the lease will expire
        team.turn(partial(team.change, parent=None))
