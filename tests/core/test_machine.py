import psutil
import pytest

from evosearch.config.compose import compose
from evosearch.core.machine import memory_bytes
from evosearch.errors import UserError
from evosearch.training import memory

V1_UNLIMITED = str(2**63 - 4096)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"memory.max": "5000\n"}, 5000),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "7000"}, 7000),
        ("3:cpu,cpuacct:/a\n2:memory:/docker/c", {"memory/memory.limit_in_bytes": "6000"}, 6000),
        ("2:memory:/slurm/job\n0::/", {"memory/slurm/job/memory.limit_in_bytes": "8000"}, 8000),
        ("2:memory:/", {"memory/memory.limit_in_bytes": V1_UNLIMITED}, None),
        ("0::/mine", {"mine/memory.max": "max", "other/memory.max": "1"}, None),
        (None, {}, None),
    ],
    ids=["container", "job", "v1 container", "v1 job", "v1 unlimited", "unlimited", "not Linux"],
)
def test_memory_is_what_the_cgroups_allow(membership, files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory_bytes(tmp_path) == (expected or psutil.virtual_memory().total)


def test_the_memory_checks_use_that_limit(monkeypatch):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 10**8)
    settings = compose("env=cartpole", "nes.population_size=96", "de.population_size=32")
    assert memory.most_together(settings, 20_000) == 1
    with pytest.raises(UserError, match=r"may use 0\.1 GB"):
        memory.require_memory(settings, 200_000)
