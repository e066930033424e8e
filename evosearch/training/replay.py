"""Checkpoints. A training is a function of its outcomes, so replaying them restores it exactly."""

import io
import logging
import struct
import time
import zlib
from pathlib import Path

import numpy as np

from evosearch.core.machine import cpu_name
from evosearch.core.stamps import require_unchanged
from evosearch.policies.normaliser import Moments
from evosearch.rollout.request import Outcome, Playing, Request
from evosearch.training.episodes import intercept

logger = logging.getLogger(__name__)

_HEADER = struct.Struct("<IIQd")  # request's checksum, payload's checksum, its bytes, seconds
_SECONDS_BETWEEN_WRITES = 2.0


def _checksum(request: Request) -> int:
    # Outcomes from another type of CPU would give weights that reproduce on neither.
    checksum = zlib.crc32(f"{cpu_name()} {request.max_steps} {request.measure}".encode())
    checksum = zlib.crc32(",".join(request.metrics).encode(), checksum)
    normaliser = request.normaliser
    for array in request.weights, request.members, request.seeds, normaliser.mean, normaliser.scale:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


def _encode(outcome: Outcome) -> bytes:
    parts = [outcome.returns, outcome.lengths, *outcome.metrics.values()]
    if moments := outcome.moments:
        parts += [np.array([moments.count]), moments.total, moments.squares]
    return np.concatenate(parts, dtype="<f8").tobytes()


def _decode(payload: bytes, request: Request) -> Outcome:
    edges = len(request.seeds) * np.arange(1, 3 + len(request.metrics))
    returns, lengths, *columns, rest = np.split(np.frombuffer(payload, "<f8"), edges)
    moments = Moments(float(rest[0]), *np.split(rest[1:], 2)) if len(rest) else None
    metrics = dict(zip(request.metrics, columns, strict=True))
    return Outcome(returns, lengths.astype(np.int64), moments, metrics)


class ReplayLog:
    """Answers requests from a file for as long as it matches, then appends the new answers.

    A torn or foreign record ends the replay, and is overwritten. With no path, nothing is kept.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._past = io.BytesIO(path.read_bytes() if path and path.exists() else b"")
        self._sound_bytes = 0
        self._pending = bytearray()
        self._written_at = time.monotonic()
        self.replayed_seconds = 0.0

    def keep[T](self, work: Playing[T]) -> Playing[T]:
        """The same work, which asks only for what the file does not answer."""
        if self._path is None:
            return (yield from work)
        try:
            return (yield from intercept(work, self._answer))
        finally:
            self._write()

    def _answer(self, request: Request) -> Playing[Outcome]:
        checksum = _checksum(request)
        if (payload := self._replay(checksum)) is not None:
            return _decode(payload, request)
        started = time.monotonic()
        outcome = yield request
        payload, now = _encode(outcome), time.monotonic()
        self._pending += _HEADER.pack(checksum, zlib.crc32(payload), len(payload), now - started)
        self._pending += payload
        if now - self._written_at > _SECONDS_BETWEEN_WRITES:
            self._write()
        return outcome

    def _write(self) -> None:
        if self._path is None or not self._pending:
            return
        self._written_at = time.monotonic()
        require_unchanged(self._path.parent)  # So no checkpoint holds outcomes of edited data.
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.truncate(self._sound_bytes)
                file.write(self._pending)
        except OSError as error:  # a full disk should not end a training that is going well
            logger.warning("Could not write a checkpoint; will try again: %s", error)
        else:
            self._sound_bytes += len(self._pending)
            self._pending.clear()

    def _replay(self, checksum: int) -> bytes | None:
        header = self._past.read(_HEADER.size)
        if len(header) == _HEADER.size:
            request_sum, payload_sum, size, seconds = _HEADER.unpack(header)
            if request_sum == checksum:
                payload = self._past.read(size)
                if zlib.crc32(payload) == payload_sum:
                    self._sound_bytes = self._past.tell()
                    self.replayed_seconds += seconds
                    return payload
        self._past = io.BytesIO()
        return None
