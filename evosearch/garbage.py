"""Python's garbage collector, in the processes that are ours."""

import atexit
import gc
import threading
from functools import cache

_YOUNG_OBJECTS = 100_000
_START_UP_SECONDS = 20.0


@cache
def spare_start_up() -> None:
    """MLflow and Numba bring a million lasting objects. By default the collector walks them again
    and again, and once more at exit, which is a third of a short run's time."""
    usual = gc.get_threshold()

    def collect_as_usual() -> None:  # a dropped env may be few objects, but much memory
        gc.freeze()
        gc.set_threshold(*usual)

    gc.set_threshold(_YOUNG_OBJECTS)
    timer = threading.Timer(_START_UP_SECONDS, collect_as_usual)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)
