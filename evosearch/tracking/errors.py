"""What goes wrong with a store, in words for the user."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from evosearch.core.secrets import redact
from evosearch.errors import MachineError, UserError

DAMAGED = (
    "The file is damaged, perhaps by a copy that was cut short. Put a whole copy in its place, or "
    "move it away to start a new store. The files of its runs are still in mlruns/runs/."
)


class StoreError(MachineError):
    """The store cannot be used for now. No fault of a run: the same command goes on later."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class RefusedError(StoreError):
    """The store answered no, and would again."""


class AccessError(RefusedError):
    """The server does not know this user, or does not let them."""


class MissingRunError(UserError):
    """The store has no such run, not even among the deleted ones."""


@contextmanager
def disk_errors(place: object) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"Cannot use {place}: {error}. {disk_advice(error)}") from None


def disk_advice(error: Exception) -> str:
    """MLflow passes on SQLite's words but not its error codes."""
    if "disk image is malformed" in str(error) or "not a database" in str(error):
        return DAMAGED
    return "Check that the disk has room and can be written to, then run the same command again."
