"""What goes wrong with a store, in words for the user."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from evosearch.core.secrets import redact
from evosearch.errors import MachineError, UserError


class StoreError(MachineError):
    """The store cannot be used for now. No fault of a run: the same command goes on later."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class RefusedError(StoreError):
    """The store answered no, and would again."""


class MissingRunError(UserError):
    """The store has no such run, not even among the deleted ones."""


@contextmanager
def disk_errors(place: object) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise StoreError(
            f"Cannot use {place}: {error}. Check that the disk has room and can be written to, "
            "then run the same command again."
        ) from None
