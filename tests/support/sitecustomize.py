"""Runs first in every Python that the tests start, since conftest.py puts this folder on its path.

Walking the libraries' objects for garbage would take a third of such a process's time.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
