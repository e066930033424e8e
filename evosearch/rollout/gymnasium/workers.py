"""Long-lived processes that each hold a Player."""

import os
import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait

import cloudpickle
from loky import BrokenProcessPool, ProcessPoolExecutor

from evosearch.core.processes import ONE_THREAD, at_worker_exit, become_worker
from evosearch.envs import mujoco_notices
from evosearch.envs.checks import Behaviour
from evosearch.envs.making import adopt, registration
from evosearch.errors import UserError
from evosearch.policies.imports import search_working_directory
from evosearch.policies.network import Network
from evosearch.rollout.gymnasium.player import Player
from evosearch.rollout.request import Outcome, Request
from evosearch.settings.env import EnvSettings

_GRACE_SECONDS = 2.0

_recipe = b""
_player: Player | None = None


class Workers:
    def __init__(
        self, env: EnvSettings, behaviour: Behaviour, network: Network, count: int
    ) -> None:
        try:
            recipe = cloudpickle.dumps((registration(env), env, behaviour, network))
        except (TypeError, pickle.PicklingError) as error:
            raise UserError(
                f"The env or the policy cannot be sent to worker processes ({error}). Open files "
                "and connections inside the env's factory, or set workers=1."
            ) from error
        self._count = count
        self._jobs: list[Future[list[Outcome]]] = []
        self._pool = ProcessPoolExecutor(
            count, initializer=_start, initargs=(os.getpid(), recipe), env=ONE_THREAD
        )

    def play(self, chunks: Sequence[Request]) -> list[Outcome]:
        try:
            self._jobs = [self._pool.submit(_play, job) for job in _shrinking(chunks, self._count)]
            return [outcome for job in self._jobs for outcome in job.result()]
        except BrokenProcessPool as error:
            raise RuntimeError(
                "A worker process died while playing episodes: the env or the policy crashed, or "
                f"memory ran out. Run with workers=1 to look closer. {error}"
            ) from error

    def close(self) -> None:
        """Workers close their envs as they leave. After an error, those that play on are killed."""
        is_busy = True
        try:
            is_busy = bool(wait(self._jobs, _GRACE_SECONDS).not_done)
        finally:
            self._pool.shutdown(kill_workers=is_busy)


def _shrinking(chunks: Sequence[Request], workers: int) -> Iterator[Sequence[Request]]:
    """Large jobs first, to save messages; small ones last, so that workers finish together."""
    start = 0
    while start < len(chunks):
        size = max(1, (len(chunks) - start) // (2 * workers))
        yield chunks[start : start + size]
        start += size


def _start(parent_pid: int, recipe: bytes) -> None:
    """The user's code is left for `_play`, whose errors reach the parent."""
    global _recipe
    become_worker(parent_pid)
    mujoco_notices.leave_to_parent()
    _recipe = recipe


def _play(chunks: Sequence[Request]) -> list[Outcome]:
    global _player
    try:
        if _player is None:
            search_working_directory()
            spec, env, behaviour, network = pickle.loads(_recipe)
            adopt(spec)
            _player = Player(env, behaviour, network)
            at_worker_exit(_player.close)
        return _player.play(chunks)
    except Exception as error:
        if _survives_pickling(error):
            raise
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


def _survives_pickling(error: Exception) -> bool:
    """One that does not would break the pool, and its message would be lost."""
    try:
        return str(pickle.loads(cloudpickle.dumps(error))) == str(error)
    except Exception:
        return False
