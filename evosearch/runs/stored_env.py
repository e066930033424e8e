"""Running a stored result's env, from today's files or from the copies in its store."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from evosearch.envs.description import forget_descriptions
from evosearch.errors import UserError
from evosearch.provenance import snapshot
from evosearch.results.records import RunRecord
from evosearch.tracking.store import Store


def parents_file(record: RunRecord, name: str) -> bytes | None:
    """A study or a grid holds the data of all its runs."""
    return Store(create=False).read_file(record.parent, name) if record.parent else None


@contextmanager
def stored_env(record: RunRecord, folder: Path, trust_source: bool) -> Iterator[None]:
    """Inside, the run's env and network are its stored source and data if trusted, else today's.

    The working directory may be another meanwhile.
    """
    forget_descriptions()
    source, fetch = folder / snapshot.SOURCE, partial(parents_file, record)
    with snapshot.stored_source(folder, fetch) if trust_source else nullcontext():
        try:
            yield
        except Exception as error:
            is_unimported = isinstance(error.__cause__, ImportError | AttributeError)
            if isinstance(error, UserError) and is_unimported:
                if trust_source or not source.is_dir():
                    raise
                raise UserError(
                    f"{error}\nThe run's own code is stored in {source}. Read it, then add "
                    "--trust-source (in Python, trust_source=True) to run it."
                ) from None
            if not (lacking := snapshot.lacking(folder, Path.cwd())):
                raise
            hint = "" if trust_source else " With --trust-source, the stored copies are used."
            raise UserError(
                f"{type(error).__name__}: {error}\nThe run's env had files that are not here: "
                f"{'; '.join(lacking.values())}.{hint}"
            ) from error
