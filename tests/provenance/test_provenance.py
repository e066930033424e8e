import json
import shutil
import subprocess
import sys
from importlib.metadata import PathDistribution

import gymnasium
import numpy as np
import pytest
from own_examples import settings_for
from packaging.requirements import Requirement

from evosearch.envs.description import describe
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.provenance import packages, snapshot, versions
from evosearch.training import experiment

FILES = {
    "plant/__init__.py": "import gymnasium\ngymnasium.register('Plant-v0', 'plant.env:Plant')",
    "plant/env.py": (
        "import gymnasium, json, numpy\n"
        "from .parts import pump\n"
        "class Plant(gymnasium.Env):\n"
        "    observation_space = action_space = gymnasium.spaces.Discrete(2)\n"
        "    def reset(self, seed=None, options=None): return 0, {}\n"
        "    def step(self, action): return 0, pump.flow(), True, False, {}\n"
    ),
    "plant/parts/pump.py": "def flow():\n    from tariffs import RATE\n    return RATE\n",
    "tariffs.py": "RATE = 2.0\n",
    "plant_wrappers.py": "def keep(env):\n    return env\n",
}
NOTEBOOK = """
import gymnasium, numpy as np
from tariffs import RATE
import tariffs
TABLE, NAMES = np.arange(3), {"b", "a", "c"}
class Rig(gymnasium.Env):
    gain = 1
    def __init__(self):
        super().__init__()
    def step(self, action):
        return [TABLE[i] * tariffs.RATE for i in range(3) if "a" in NAMES], self.reward
def make():
    return Rig()
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    for name, text in (FILES | {"unrelated.py": ""}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    restart()


def restart():
    gymnasium.registry.pop("Plant-v0", None)
    for name in [name for name in sys.modules if name.startswith(("plant", "tariffs"))]:
        del sys.modules[name]


def plant(**values):
    wrappers = [{"_target_": "plant_wrappers.keep"}]
    return settings_for("plant:Plant-v0", env__wrappers=wrappers, **values)


def test_the_record_holds_the_users_files_and_nothing_else(project, tmp_path):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "a"], ["tag", "v1"]):
        subprocess.run(["git", *command], check=True, capture_output=True)
    versions.write(plant(), tmp_path / "run")
    source = tmp_path / "run/source"
    assert {p.relative_to(source).as_posix(): p.read_text() for p in source.rglob("*.*")} == FILES
    recorded = json.loads((tmp_path / "run/versions.json").read_text())
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert recorded["git"] == {"commit": head, "dirty": False}
    assert recorded["libraries"]["numpy"] == np.__version__
    lines = (tmp_path / "run/requirements.txt").read_text().splitlines()
    assert f"numpy=={np.__version__}" in lines
    assert all(Requirement(line) for line in lines if not line.startswith("#"))


def test_the_digest_follows_the_code_and_not_its_place(project, tmp_path, monkeypatch):
    digest = versions.source_digest(plant())
    restart()
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "moved"))
    (tmp_path / "moved/unrelated.py").write_text("x = 1")
    (tmp_path / "moved/tariffs.py").write_bytes(b"RATE = 2.0\r\n")
    assert versions.source_digest(plant()) == digest
    (tmp_path / "moved/tariffs.py").write_text("RATE = 3.0\n")
    assert versions.source_digest(plant()) != digest


def test_files_that_are_deleted_during_a_run_are_still_stored(project):
    describe(plant().env)
    versions.begin(plant())
    shutil.rmtree(project / "plant")
    (project / "tariffs.py").unlink()
    versions.write(plant(), project / "run")
    source = project / "run/source"
    assert {p.relative_to(source).as_posix(): p.read_text() for p in source.rglob("*.*")} == FILES


def test_an_edit_during_a_run_reaches_neither_its_record_nor_the_next_study(project, caplog):
    describe(plant().env)
    before = versions.source_digest(plant())
    (project / "tariffs.py").write_text("RATE = 3.0\n")
    versions.write(plant(), project / "run")
    assert (project / "run/source/tariffs.py").read_text() == FILES["tariffs.py"]
    stale = versions.source_digest(plant())
    assert "tariffs.py was edited" in caplog.text
    restart()
    assert len({before, stale, versions.source_digest(plant())}) == 3


def test_differences_name_versions_hardware_and_files(project):
    versions.write(plant(), project / "run")
    assert versions.differences(project / "run", plant()) == []
    path = project / "run/versions.json"
    recorded = json.loads(path.read_text())
    recorded["cpu"], recorded["libraries"]["numpy"] = "Z80", "1.0"
    path.write_text(json.dumps(recorded))
    (project / "tariffs.py").write_text("RATE = 3.0\n")
    cpu, numpy, code = versions.differences(project / "run", plant())
    assert cpu.startswith("CPU: Z80 then")
    assert numpy == f"numpy: 1.0 then, {np.__version__} now"
    assert code == "your code: tariffs.py changed"


@pytest.mark.parametrize("workers", [1, 2])
def test_stored_source_replaces_the_working_copy_for_a_while(project, workers):
    settings, space = plant(workers=workers), gymnasium.spaces.Discrete(2)
    network = build_network(settings.policy, space, space, 0)
    policy = network.save(network.initial_weights(0), Normaliser.identity(2))
    versions.write(settings, project / "run")
    (project / "tariffs.py").write_text("RATE = 3.0\n")
    assert experiment.evaluate(plant(workers=1), policy, 1, 0) == [3]
    with snapshot.stored_source(project / "run"):
        assert experiment.evaluate(settings, policy, 1, 0) == [2]
        assert versions.differences(project / "run", settings) == []
    assert experiment.evaluate(settings, policy, 1, 0) == [3]


def notebook_digest(text):
    cell = {"__name__": "__main__"}
    exec(text, cell)
    return versions.source_digest(settings_for(cell["make"]))


def test_a_notebook_factory_is_flagged_and_every_edit_changes_its_digest(project, caplog):
    describe(plant().env)
    digest = notebook_digest(NOTEBOOK)
    assert "__main__:make is not in an importable file" in caplog.text
    assert notebook_digest(f"\n\n# moved down\nreward = object()\n{NOTEBOOK}") == digest
    edits = [("gain = 1", "gain = 2"), ("arange(3)", "arange(4)"), ("] * t", "] + t"), ('"c"', "4")]
    assert all(notebook_digest(NOTEBOOK.replace(*edit)) != digest for edit in edits)
    (project / "tariffs.py").write_text("RATE = 3.0\n")
    assert notebook_digest(NOTEBOOK) != digest


def test_a_notebooks_fingerprint_is_the_same_in_every_process(project):
    code = f"{NOTEBOOK}\nfrom evosearch.core.fingerprint import *\nprint(Fingerprint(make).digest)"
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env={"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.mark.parametrize(
    ("origin", "line"),
    [
        (None, "pkg==2.1"),
        ({"url": "https://me:pw@host.test/r.git", **GIT}, "pkg @ git+https://host.test/r.git@abc"),
        ({"url": "ssh://git@host.test/r.git", **GIT}, "pkg @ git+ssh://git@host.test/r.git@abc"),
        ({"url": "https://host.test/p.whl?token=pw"}, "pkg @ https://host.test/p.whl"),
        (
            {"url": "file:///home/me/pkg", **GIT},
            "# pkg==2.1 was installed from a local path: install it the same way",
        ),
    ],
)
def test_requirements_hold_no_paths_builds_or_credentials(origin, line, tmp_path):
    folder = tmp_path / "site-packages/pkg.dist-info"
    folder.mkdir(parents=True)
    if origin:
        (folder / "direct_url.json").write_text(json.dumps(origin))
    assert packages.requirement("pkg", "2.1+cpu", PathDistribution(folder)) == line
