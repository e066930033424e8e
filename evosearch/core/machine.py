"""This machine, as far as a result's bits depend on it."""

import platform
import re
from functools import cache
from pathlib import Path


@cache
def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return model[1] if model else platform.processor() or platform.machine()
