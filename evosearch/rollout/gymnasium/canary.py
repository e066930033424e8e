"""Watching reused envs for state that outlives `reset` and that the first check could not see."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from evosearch.envs.leaks import PROOFS, leak_error
from evosearch.envs.making import Env
from evosearch.envs.state import changed, read_values
from evosearch.rollout.request import Outcome, Request

_log = logging.getLogger(__name__)

_MOST_CHUNKS_UNWATCHED = 400


class _Player(Protocol):
    envs: list[Env]

    def play_together(self, chunk: Request) -> Outcome: ...

    def close(self) -> None: ...


class Canary:
    """Keeps the first episodes that new envs played, and plays them again, ever more rarely."""

    def __init__(self, player: _Player, name: str) -> None:
        self._player, self._name = player, name
        self._first: tuple[Request, bytes] | None = None
        self._played, self._due = 0, 2.0

    def play(self, chunks: Sequence[Request]) -> list[Outcome]:
        outcomes = [self._play(chunk) for chunk in chunks]
        self._played += len(chunks)
        if self._first and self._played >= self._due:
            self._due = self._played + min(self._played, _MOST_CHUNKS_UNWATCHED)
            self._audit(*self._first)
        return outcomes

    def _play(self, chunk: Request) -> Outcome:
        if self._first or chunk.tentative:
            return self._player.play_together(chunk)
        measured = replace(copy.deepcopy(chunk), measure=True)
        outcome = self._player.play_together(measured)
        self._first = measured, _bits(outcome)
        self._values = read_values(self._player.envs[0])
        return outcome if chunk.measure else replace(outcome, moments=None)

    def _audit(self, chunk: Request, expected: bytes) -> None:
        def is_as_before(*, on_new_envs: bool = False) -> bool:
            if on_new_envs:
                self._player.close()
            return _bits(self._player.play_together(chunk)) == expected

        if is_as_before():
            return
        if not any(is_as_before() for _ in range(PROOFS)):
            suspects = changed(self._values, read_values(self._player.envs[0]))
            if all(is_as_before(on_new_envs=True) for _ in range(PROOFS)):
                raise leak_error(self._name, suspects)
            if shared := [suspect for suspect in suspects if suspect.home == "process"]:
                raise leak_error(self._name, shared)
        self._due = float("inf")
        _log.warning(
            "%s gave two different episodes for one seed, so this run will not reproduce exactly.",
            self._name,
        )


def _bits(outcome: Outcome) -> bytes:
    assert outcome.moments is not None
    parts = outcome.returns, outcome.lengths, outcome.moments.total, outcome.moments.squares
    return b"".join(part.tobytes() for part in parts)
