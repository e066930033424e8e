"""Long-lived local workers. Each has its own pipe, so one that dies or hangs fails alone."""

import os
import pickle
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from multiprocessing.connection import wait
from multiprocessing.util import Finalize

import cloudpickle
from loky.backend.context import LokyContext
from loky.backend.utils import kill_process_tree

from evosearch.core.processes import ONE_THREAD
from evosearch.errors import MachineError, UserError
from evosearch.execution.worker import Failure, Heartbeat, Message, WorkItem, serve
from evosearch.provenance.own_code import own_code

_TICK_SECONDS = 0.25
_GOODBYE_SECONDS = 3.0
_LONGEST_TICK_SECONDS = 5.0  # After a longer one, this process was suspended with its workers.
_FROM_OUTSIDE = {"SIGKILL", "SIGTERM", "SIGINT", "SIGHUP"}


class _Worker[Key]:
    def __init__(self) -> None:
        # Unlike multiprocessing's, loky's processes do not run the user's script again. By the
        # name "loky" we would get joblib's copy, which each worker would then have to import.
        context = LokyContext()
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, os.getpid()), env=ONE_THREAD)
        self.process.start()
        theirs.close()
        # At exit Python waits for its children, and a second Ctrl-C can cut `close` short.
        Finalize(self, self.connection.close, exitpriority=0)
        self.items: dict[int, Key] = {}
        self._tickets = count()
        self.is_spoiled = False
        """After a fault of the machine, its GPU context or its connections may be dead."""
        self._has_answered = False
        self._silence, self._checked = 0.0, time.monotonic()

    def send(self, key: Key, item: bytes) -> None:
        if not self.items:
            self._has_answered = False
        self.items[ticket := next(self._tickets)] = key
        with suppress(ConnectionError):  # `receive` will report the death
            self.connection.send((ticket, item))

    def receive(self, patience: float) -> Iterator[tuple[Key, Message]]:
        """What has come so far. A death is the answer to every item."""
        death, now = None, time.monotonic()
        self._silence += min(now - self._checked, _LONGEST_TICK_SECONDS)
        self._checked = now
        with suppress(EOFError, OSError):
            while self.items and self.connection.poll():
                ticket, message = self.connection.recv()
                self._has_answered, self._silence = True, 0.0
                self.is_spoiled |= isinstance(message, Failure) and message.cause == "machine"
                if ticket in self.items:
                    is_last = not isinstance(message, Heartbeat)
                    yield self.items.pop(ticket) if is_last else self.items[ticket], message
            if not self.items or self.process.is_alive():
                if not (self.items and self._has_answered) or self._silence < patience:
                    return
                self.kill()
                death = Failure(
                    f"It hung: no progress for {patience:g} s, which is search.hang_timeout."
                )
        self.stop()
        death = death or _cause_of_death(self.process.exitcode)
        if not self._has_answered:
            death = Failure(f"A worker could not start. {death.reason}", "machine")
        while self.items:
            yield self.items.popitem()[1], death

    def stop(self, seconds: float = _GOODBYE_SECONDS) -> None:
        """Gives it that long to play out its generation and close its envs."""
        self.connection.close()
        self.process.join(seconds)
        self.kill()

    def kill(self) -> None:
        if self.process.is_alive():
            kill_process_tree(self.process)
        self.connection.close()


def _cause_of_death(code: int) -> Failure:
    if code >= 0:
        return Failure(f"Its process exited with code {code}.")
    name = signal.Signals(-code).name
    if name in _FROM_OUTSIDE:
        return Failure(f"Its process was killed by {name}; did memory run out?", "killed")
    return Failure(f"Its process crashed with {name} ({signal.strsignal(-code)}).")


class Pool[Key]:
    """Starts workers as they are needed. A key names an item in the answers to it.

    With a `size` above the number of `processes`, each of them trains several items together.
    """

    def __init__(self, size: int, processes: int, patience: float) -> None:
        self.size = size
        self._processes, self._patience = processes, patience
        self._workers: list[_Worker[Key]] = []

    @property
    def load(self) -> int:
        return sum(len(worker.items) for worker in self._workers)

    def submit(self, key: Key, item: WorkItem) -> None:
        try:
            payload = cloudpickle.dumps(item)
        except (TypeError, pickle.PicklingError) as error:
            raise UserError(
                f"The env or the policy cannot be sent to a worker process ({error}). "
                "Open files and connections inside the env's factory."
            ) from None
        self._choose_worker(item).send(key, payload)

    def messages(self) -> Iterator[tuple[Key, Message]]:
        """Waits a moment at most."""
        busy = [worker for worker in self._workers if worker.items]
        wait([worker.connection for worker in busy], _TICK_SECONDS)
        for worker in busy:
            yield from worker.receive(self._patience)

    def cancel(self, unwanted: Callable[[Key], bool]) -> None:
        """An item that shares its worker runs on, unheard."""
        for worker in self._workers:
            if tickets := [ticket for ticket, key in worker.items.items() if unwanted(key)]:
                for ticket in tickets:
                    del worker.items[ticket]
                if not worker.items:
                    worker.stop()

    def close(self) -> None:
        for worker in self._workers:  # all at once, so that they leave side by side
            worker.connection.close()
        deadline = time.monotonic() + _GOODBYE_SECONDS
        while self._workers:
            self._workers.pop().stop(max(deadline - time.monotonic(), 0))

    def _choose_worker(self, item: WorkItem) -> _Worker[Key]:
        for worker in self._workers:
            if worker.is_spoiled and not worker.items:
                worker.stop()
        self._workers = [w for w in self._workers if w.items or w.process.is_alive()]
        sound = [worker for worker in self._workers if not worker.is_spoiled]
        idlest = min(sound, key=lambda worker: len(worker.items), default=None)
        if idlest and (not idlest.items or len(sound) >= self._processes):
            return idlest
        if edited := own_code(item.settings).edited:
            raise MachineError(
                f"{min(edited)} was edited while in use, and a new worker would mix the two "
                "versions. Undo the edit to resume, or start again to use the new code."
            )
        self._workers.append(_Worker())
        return self._workers[-1]
