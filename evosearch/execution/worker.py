"""A worker process, which trains the repeats that it is sent. It knows no MLflow or Optuna."""

import faulthandler
import logging
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Literal

import cloudpickle
from gymnasium.envs.registration import EnvSpec

from evosearch.core.processes import become_worker
from evosearch.envs import making, mujoco_notices
from evosearch.errors import MACHINE_FAULTS, UserError
from evosearch.policies.imports import search_working_directory
from evosearch.policies.saved import SavedPolicy
from evosearch.results.training import Progress, Result
from evosearch.rollout.request import Playing
from evosearch.settings.keys import flatten
from evosearch.settings.run import Settings
from evosearch.training import experiment
from evosearch.training.batching import RequestBatcher

_BEAT_SECONDS = 0.5
_TIMED_EPISODES = 4


@dataclass(frozen=True)
class WorkItem:
    settings: Settings
    repeat: int
    test: bool
    start: SavedPolicy | None
    checkpoints: Path
    registration: EnvSpec | None
    """For an id that only the parent process has registered."""
    time_test: bool
    """Also measure what a test would cost."""


@dataclass(frozen=True)
class Heartbeat:
    """The worker is alive. `seconds` is what the whole repeat takes at this pace."""

    share: float = 0.0
    seconds: float | None = None


@dataclass(frozen=True)
class Done:
    result: Result
    seconds: float
    test_seconds: float | None


@dataclass(frozen=True)
class Failure:
    reason: str
    """The first line says what happened; a traceback may follow."""
    cause: Literal["job", "killed", "machine"] = "job"
    """A process that was killed from outside may have been killed for the memory of its job."""


Message = Heartbeat | Done | Failure


class _Stopwatch:
    """Starts at the first generation, which leaves out imports and compilation."""

    def __init__(self, send: Callable[[Message], None]) -> None:
        self._send = send
        self._first: tuple[float, float] | None = None
        self._last_heartbeat = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        self._first = self._first or (now, progress.share)
        if now - self._last_heartbeat > _BEAT_SECONDS:
            self._last_heartbeat = now
            self._send(Heartbeat(progress.share, self.whole(progress.share)))

    def whole(self, share: float = 1.0) -> float | None:
        if self._first is None:
            return None
        since, first_share = self._first
        # A training of one generation leaves nothing to divide by.
        return (time.monotonic() - since) / (share - first_share) if share > first_share else None


class _ActiveItem:
    """An item under way. However it fails, it fails alone."""

    def __init__(self, connection: Connection, ticket: int) -> None:
        self._connection, self._ticket = connection, ticket
        self._stopwatch = _Stopwatch(self._send)

    def begin(self, pickled: bytes, groups: "_Groups") -> None:
        self._send(Heartbeat())
        with self._reporting_failure():
            self._item = item = pickle.loads(pickled)
            making.adopt(item.registration)
            self._experiment = experiment.Experiment(
                item.settings, item.start, item.checkpoints, self._stopwatch
            )
            if (kind := _kind(item.settings)) not in groups:
                groups[kind] = RequestBatcher(self._experiment.open_driver())
            groups[kind].add(self, self._training())

    def end(self, trained: experiment.Trained) -> None:
        with self._reporting_failure():
            result = self._experiment.result([trained], test=self._item.test)
            seconds = self._stopwatch.whole() or result.seconds
            self._send(Done(result, seconds, _time_test(result) if self._item.time_test else None))

    def _training(self) -> Playing[experiment.Trained | None]:
        with self._reporting_failure():
            return (yield from self._experiment.training(self._item.repeat))
        return None

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit, KeyboardInterrupt) as error:  # an env may raise any
            in_full = f"{type(error).__name__}: {error}\n{traceback.format_exc()}"
            reason = str(error) if isinstance(error, UserError) else in_full
            self._send(Failure(reason, "machine" if isinstance(error, MACHINE_FAULTS) else "job"))

    def _send(self, message: Message) -> None:
        self._connection.send_bytes(cloudpickle.dumps((self._ticket, message)))


_Groups = dict[str, RequestBatcher[_ActiveItem, experiment.Trained | None]]


def _kind(settings: Settings) -> str:
    """The same for items that one driver can serve."""
    options = *settings.train.keys_in_use(), *settings.validation.keys_in_use()
    shared = ("env.", "policy.", "backend", *options)
    return repr(
        [item for item in flatten(settings.revealed()).items() if item[0].startswith(shared)]
    )


def serve(connection: Connection, parent_pid: int) -> None:
    """Takes (ticket, pickled item) and answers (ticket, message)."""
    become_worker(parent_pid)
    faulthandler.enable()
    search_working_directory()  # an item may hold objects of the user's modules
    logging.getLogger("evosearch.envs.description").disabled = True  # the parent gave these notices
    mujoco_notices.leave_to_parent()
    groups: _Groups = {}
    try:
        with suppress(ConnectionError):
            _train_until_told_to_stop(connection, groups)
    finally:  # An env may have a process of its own, or hold a licence.
        for group in groups.values():
            group.close()


def _train_until_told_to_stop(connection: Connection, groups: _Groups) -> None:
    inbox = _inbox(connection)
    while True:
        while not (groups and inbox.empty()):
            if (message := inbox.get()) is None:
                return
            ticket, pickled = message
            _ActiveItem(connection, ticket).begin(pickled, groups)
        for kind, group in list(groups.items()):
            ended = group.step()
            if not group:
                groups.pop(kind).close()
            for active, trained in ended.items():
                if trained:
                    active.end(trained)


def _inbox(connection: Connection) -> SimpleQueue[tuple[int, bytes] | None]:
    """Filled by a thread, or both ends could wait for ever to send. None comes last."""
    inbox: SimpleQueue[tuple[int, bytes] | None] = SimpleQueue()

    def fill() -> None:
        with suppress(EOFError, ConnectionError):
            while True:
                inbox.put(connection.recv())
        inbox.put(None)

    threading.Thread(target=fill, daemon=True).start()
    return inbox


def _time_test(result: Result) -> float:
    """A compiled task's speed says nothing about Gymnasium's. The returns are thrown away."""
    settings = result.settings
    episodes = min(_TIMED_EPISODES, settings.test.episodes)
    experiment.evaluate(settings, result.policy, 1, settings.seed)  # loads what is needed
    started = time.monotonic()
    experiment.evaluate(settings, result.policy, episodes, settings.seed)
    return (time.monotonic() - started) * settings.test.episodes / episodes
