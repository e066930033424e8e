"""An Optuna study that processes on any machine change one at a time: in a database or a journal.

Optuna has no transactions that span several calls, and without them two machines could both make
the last trial. So `_Database` lends Optuna's storage a session of its own. No other file uses
Optuna's internals.
"""

import mmap
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from evosearch.errors import UserError
from evosearch.tracking.errors import StoreError, disk_errors
from evosearch.tuning.optuna_terms import Direction, quiet_optuna

_PATIENCE_SECONDS = 30.0  # as for MLflow's server
_PAUSE_SECONDS = 0.5
_OPENINGS = 3  # two machines may create a database's tables at the same moment
_AT_IN_PASSWORD = re.compile(r"://[^/:]*:[^@]*@[^?]*@")
_END_IF_FROZEN = "SET LOCAL idle_in_transaction_session_timeout = '120s'"


class Storage(ABC):
    optuna: BaseStorage

    def __init__(self, location: str) -> None:
        self.location = location

    def study_id(self, name: str, directions: Sequence[Direction]) -> int:
        """Creates the study if there is none of this name."""
        with quiet_optuna():
            optuna.create_study(
                storage=self.optuna, study_name=name, directions=directions, load_if_exists=True
            )
        return self.optuna.get_study_id_from_name(name)

    @abstractmethod
    def transaction(self, study_id: int) -> AbstractContextManager[object]:
        """No other process has one on this study meanwhile. It ends if its process dies."""

    @abstractmethod
    def with_retry[T](self, work: Callable[[], T]) -> T:
        """Repeats the work while a server is away, so the work must be safe to repeat."""

    @abstractmethod
    def close(self) -> None: ...


def open_storage(location: str, clock: Callable[[], float] = time.monotonic) -> Storage:
    """`location` is a database URL, or the path of a journal."""
    if _AT_IN_PASSWORD.search(location):  # the driver would quote the rest of it as a host
        raise UserError("search.storage: write an @ in the password as %40.")
    for _ in range(_OPENINGS):
        try:
            return _Database(location, clock) if "://" in location else _Journal(location)
        except Exception as error:  # every database driver has errors of its own
            needs_driver = isinstance(error, ImportError) and location.startswith("postgres")
            cause = _cause(error) + (" Install evosearch's postgres extra." if needs_driver else "")
            time.sleep(_PAUSE_SECONDS)
    raise StoreError(f"Cannot open search.storage={location}: {cause}")


def _cause(error: BaseException) -> str:
    return str(error.__cause__ or error).partition("\n")[0]


class _WriterLock:
    """An OS lock, which dies with its process. Optuna's own outlives a kill by 30 s."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._lock = FileLock(f"{journal}.writer")

    def acquire(self) -> bool:
        self._lock.acquire()
        # A writer that was killed may have left half a line, which the next one would corrupt.
        if size := self._journal.stat().st_size:
            with self._journal.open("r+b") as file:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    whole = content.rfind(b"\n") + 1
                if whole < size:
                    file.truncate(whole)
        return True

    def release(self) -> None:
        self._lock.release()


class _Journal(Storage):
    def __init__(self, location: str) -> None:
        journal = Path(location).expanduser().absolute()
        journal.parent.mkdir(parents=True, exist_ok=True)
        writer: Any = _WriterLock(journal)
        self.optuna = JournalStorage(JournalFileBackend(str(journal), writer))
        self._lock = FileLock(f"{journal}.turn", poll_interval=0.005)
        super().__init__(location)

    def transaction(self, study_id: int) -> AbstractContextManager[object]:
        return self._lock

    def with_retry[T](self, work: Callable[[], T]) -> T:
        with disk_errors(self.location):
            return work()

    def close(self) -> None:
        pass


class _Database(Storage):
    """A transaction that loses its connection leaves nothing behind."""

    def __init__(self, location: str, clock: Callable[[], float]) -> None:
        # A server has few connections to give, so each process keeps one.
        self._database = RDBStorage(location, {"pool_size": 1, "pool_pre_ping": True})
        self.optuna = optuna.storages.get_storage(self._database)
        self._clock = clock
        super().__init__(location)

    @contextmanager
    def transaction(self, study_id: int) -> Iterator[None]:
        from sqlalchemy import orm, text

        sessions = self._database.scoped_session
        lock = text("UPDATE studies SET study_name = study_name WHERE study_id = :id")
        try:
            with self._database.engine.begin() as connection:
                if connection.dialect.name == "postgresql":
                    connection.execute(text(_END_IF_FROZEN))
                connection.execute(lock, {"id": study_id})
                sessions.registry.set(orm.Session(connection))
                yield
        except BaseException:
            # Optuna's cache may hold trials that were rolled back.
            self.optuna = optuna.storages.get_storage(self._database)
            raise
        finally:
            sessions.remove()

    def with_retry[T](self, work: Callable[[], T]) -> T:
        from sqlalchemy.exc import SQLAlchemyError

        deadline = None
        while True:
            try:
                return work()
            except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
                deadline = deadline or self._clock() + _PATIENCE_SECONDS
                if self._clock() > deadline:
                    raise StoreError(
                        f"Cannot use search.storage={self.location}: {_cause(error)}\n"
                        "Check that it can be reached, then run the same command again."
                    ) from None
                time.sleep(_PAUSE_SECONDS)

    def close(self) -> None:
        self._database.engine.dispose()
