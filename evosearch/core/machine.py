"""This machine, and the share of it that this process may use."""

import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


@cache
def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return model[1] if model else platform.processor() or platform.machine()


@cache
def memory_bytes(root: Path = Path("/")) -> int:
    """The machine's memory, or less inside a container or a Slurm job."""
    return int(min([psutil.virtual_memory().total, *_cgroup_limits(root)]))


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Every group above ours may set a limit. A container sees its own group as the topmost."""
    membership, groups = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        file = "memory.limit_in_bytes" if controllers else "memory.max"  # These are v1 and v2.
        group = Path(name.lstrip("/"))
        for folder in group, *group.parents:
            with suppress(OSError, ValueError):  # The word "max" means no limit.
                yield int((groups / controllers / folder / file).read_text())
