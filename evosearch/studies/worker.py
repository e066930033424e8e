"""What runs in a worker process: one repeat after another. It knows neither MLflow nor Optuna."""

import faulthandler
import logging
import pickle
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import cloudpickle
from gymnasium.envs.registration import EnvSpec

from evosearch import environments, experiment
from evosearch.errors import UserError
from evosearch.policies.imports import search_working_directory
from evosearch.policies.saved import SavedPolicy
from evosearch.results import Progress, Result
from evosearch.rollout.processes import follow_parent
from evosearch.settings.run import Settings

BEGUN = "begun"
"""A file among a run's checkpoints, there once a worker has started on it."""

_BEAT_SECONDS = 0.5
_TIMED_EPISODES = 4


@dataclass(frozen=True)
class Order:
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
class Beat:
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
    interrupted: bool = False
    """The process was killed from outside, so trying again may help."""


class _Stopwatch:
    """Starts at the first generation, which leaves out imports and compilation."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._first: tuple[float, float] | None = None
        self._last_beat = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        self._first = self._first or (now, progress.share)
        if now - self._last_beat > _BEAT_SECONDS:
            self._last_beat = now
            self._connection.send(Beat(progress.share, self.whole(progress.share)))

    def whole(self, share: float = 1.0) -> float | None:
        if self._first is None:
            return None
        since, first_share = self._first
        # A training of one generation leaves nothing to divide by.
        return (time.monotonic() - since) / (share - first_share) if share > first_share else None


def serve(connection: Connection, parent_pid: int) -> None:
    follow_parent(parent_pid)
    faulthandler.enable()
    search_working_directory()  # an order may hold objects of the user's modules
    logging.getLogger(environments.__name__).disabled = True  # the parent gave these notices
    with suppress(EOFError, ConnectionError):
        while True:
            order = connection.recv_bytes()
            connection.send(Beat())
            connection.send_bytes(_answer(order, _Stopwatch(connection)))


def _answer(order: bytes, stopwatch: _Stopwatch) -> bytes:
    try:
        return bytes(cloudpickle.dumps(_train(pickle.loads(order), stopwatch)))
    except UserError as error:
        return pickle.dumps(Failure(str(error)))
    except BaseException as error:  # an env may call sys.exit()
        return pickle.dumps(Failure(f"{type(error).__name__}: {error}\n{traceback.format_exc()}"))


def _train(order: Order, stopwatch: _Stopwatch) -> Done:
    with suppress(OSError):  # a full disk is no fault of the trial
        order.checkpoints.mkdir(parents=True, exist_ok=True)
        (order.checkpoints / BEGUN).touch()
    environments.adopt(order.registration)
    result = experiment.run(
        order.settings,
        test=order.test,
        start=order.start,
        checkpoints=order.checkpoints,
        on_progress=stopwatch,
        only=order.repeat,
    )
    seconds = stopwatch.whole() or result.seconds
    return Done(result, seconds, _time_test(result) if order.time_test else None)


def _time_test(result: Result) -> float:
    """A compiled task's speed says nothing about Gymnasium's. The returns are thrown away."""
    settings = result.settings
    episodes = min(_TIMED_EPISODES, settings.test.episodes)
    experiment.evaluate(settings, result.policy, 1, settings.seed)  # loads what is needed
    started = time.monotonic()
    experiment.evaluate(settings, result.policy, episodes, settings.seed)
    return (time.monotonic() - started) * settings.test.episodes / episodes
