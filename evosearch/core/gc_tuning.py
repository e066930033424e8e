"""A quicker start for the processes that are ours alone: the command and its workers.

MLflow and Numba bring a million lasting objects. By default the garbage collector walks them again
and again, and once more at exit, which takes a third of a short run's time.
"""

import atexit
import gc

_RARELY = 100_000
_usual: list[tuple[int, int, int]] = []


def collect_rarely() -> None:
    _usual.append(gc.get_threshold())
    gc.set_threshold(_RARELY)
    atexit.register(gc.freeze)


def collect_as_usual() -> None:
    """Call before a user's env plays, since its garbage may be few objects but much memory.

    In a program that only imports evosearch, this does nothing.
    """
    if _usual:
        gc.freeze()
        gc.set_threshold(*_usual.pop())
