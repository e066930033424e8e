"""Long-lived local workers. Each has its own pipe, so one that dies or hangs fails alone."""

import math
import os
import pickle
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Generic, TypeVar

import cloudpickle
from loky.backend import get_context
from loky.backend.utils import kill_process_tree

from evosearch.errors import UserError
from evosearch.own_code import own_code
from evosearch.rollout.processes import ONE_THREAD
from evosearch.studies.worker import Beat, Done, Failure, Order, serve

Key = TypeVar("Key")
Message = Beat | Done | Failure

_TICK_SECONDS = 0.25
_GOODBYE_SECONDS = 3.0
_FROM_OUTSIDE = {"SIGKILL", "SIGTERM", "SIGINT", "SIGHUP"}


class _Worker:
    def __init__(self) -> None:
        # Unlike multiprocessing's, loky's processes do not run the user's script again.
        context = get_context("loky")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, os.getpid()), env=ONE_THREAD)
        self.process.start()
        theirs.close()
        self.heard = math.inf  # start-up is not hanging

    def send(self, order: bytes) -> None:
        self.heard = math.inf
        with suppress(ConnectionError):  # `receive` will report the death
            self.connection.send_bytes(order)

    def receive(self, patience: float) -> Message | None:
        with suppress(EOFError, OSError):
            if self.connection.poll():
                self.heard = time.monotonic()
                message: Message = self.connection.recv()
                return message
            if self.process.is_alive():
                if time.monotonic() - self.heard < patience:
                    return None
                self.kill()
                return Failure(
                    f"It hung: no progress for {patience:g} s, which is search.hang_timeout."
                )
        self.stop()
        return _cause_of_death(self.process.exitcode)

    def stop(self) -> None:
        self.connection.close()
        self.process.join(_GOODBYE_SECONDS)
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
        return Failure(f"Its process was killed by {name}; did memory run out?", interrupted=True)
    return Failure(f"Its process crashed with {name} ({signal.strsignal(-code)}).")


class Pool(Generic[Key]):
    """Starts workers as they are needed. A key names an order in the answers to it."""

    def __init__(self, size: int, patience: float) -> None:
        self.size = size
        self._patience = patience
        self._idle: list[_Worker] = []
        self._busy: dict[Key, _Worker] = {}

    @property
    def has_room(self) -> bool:
        return len(self._busy) < self.size

    def submit(self, key: Key, order: Order) -> None:
        try:
            payload = cloudpickle.dumps(order)
        except (TypeError, pickle.PicklingError) as error:
            raise UserError(
                f"The env or the policy cannot be sent to a worker process ({error}). "
                "Open files and connections inside the env's factory."
            ) from None
        self._idle = [worker for worker in self._idle if worker.process.is_alive()]
        if not self._idle and (edited := own_code(order.settings).edited):
            raise UserError(
                f"{min(edited)} was edited while in use, and a new worker would mix the two "
                "versions. Undo the edit to resume, or start again to use the new code."
            )
        self._busy[key] = self._idle.pop() if self._idle else _Worker()
        self._busy[key].send(payload)

    def messages(self) -> Iterator[tuple[Key, Message]]:
        """Waits a moment at most."""
        wait([worker.connection for worker in self._busy.values()], _TICK_SECONDS)
        for key, worker in list(self._busy.items()):
            if key in self._busy and (message := worker.receive(self._patience)):
                if not isinstance(message, Beat):
                    self._idle.append(self._busy.pop(key))
                yield key, message

    def cancel(self, unwanted: Callable[[Key], bool]) -> None:
        for key in list(filter(unwanted, self._busy)):
            self._busy.pop(key).kill()

    def close(self) -> None:
        self.cancel(lambda _: True)
        for worker in self._idle:  # all at once, so that they leave side by side
            worker.connection.close()
        while self._idle:
            self._idle.pop().stop()
