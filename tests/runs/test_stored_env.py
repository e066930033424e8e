"""What `reproduce`, `evaluate` and `export` do about an env's data."""

import hashlib
import shutil
import sys
from pathlib import Path

import pytest
from small_runs import SMALL

from evosearch.config.compose import compose
from evosearch.provenance import data, versions
from evosearch.runs import export as exporting
from evosearch.runs.plain import plain_run
from evosearch.training import experiment

MARKET = """
import gymnasium, numpy as np

class Market(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.prices = np.loadtxt("tables/prices.csv", delimiter=",")
        self.rest = [open(name).read() for name in ("history.bin", ".env", "login.ini")]

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.prices[action], True, False, {}
"""
FILES = {
    "market.py": MARKET,
    "tables/prices.csv": "100,0",
    "history.bin": "x" * 2000,
    ".env": "KEY=made-up-1",
    "login.ini": "password = made-up-2",
}


@pytest.fixture
def settings(folder, monkeypatch):
    monkeypatch.setattr(data, "MOST_COPIED_BYTES", 1000)
    for writer in ("write_figures", "_write_report"):  # They are slow, and hold no data.
        monkeypatch.setattr(exporting, writer, lambda *_: None)
    (folder / "tables").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    yield compose("env.factory=market:Market", *(f"{k}={v}" for k, v in SMALL.items()), "workers=1")
    sys.modules.pop("market", None)


def test_reproduce_names_edited_data_even_when_the_weights_match(cli, store, settings):
    ref = plain_run(store, settings)[0].run_id
    Path("history.bin").write_text("y")
    ran = cli("reproduce", ref)
    assert (ran.status, "history.bin changed" in ran.out) == (3, True)
    Path("history.bin").write_text(FILES["history.bin"])
    Path("tables/prices.csv").write_text("1,0")
    ran = cli("reproduce", ref)
    assert ran.status == 1
    assert "The weights match, but the score differs" in ran.out
    assert "the data file tables/prices.csv changed" in ran.out
    assert "prices.csv changed" in cli("evaluate", ref).out
    assert cli("reproduce", ref, "--trust-source").status == 0


def test_a_studys_data_is_stored_once_and_exported(cli, store, settings, tmp_path, monkeypatch):
    grid, result = store.start(settings, "grid", "grid"), experiment.run(settings)
    runs = [store.start(settings, "run", "point", parent=grid) for _ in range(2)]
    for run in runs:
        store.finish(run, "complete", result)
    assert len(list(store.files.rglob("data-*.zip"))) == 1
    assert versions.env_differences(*(store.get(run).folder() for run in runs)) == []

    exporting.export(runs[0], out := tmp_path / "away/export")
    assert (out / "data/tables/prices.csv").read_text() == "100,0"
    written = [path for top in (out, store.files) for path in top.rglob("*") if path.is_file()]
    assert not [path for path in written if b"made-up" in path.read_bytes()]
    needs = exporting.still_needed(out)
    assert [need.split()[0] for need in needs] == ["history.bin", "login.ini", ".env"]
    assert hashlib.sha256(FILES["history.bin"].encode()).hexdigest() in needs[0]

    monkeypatch.chdir(out.parent)
    del sys.modules["market"]
    refused = cli("evaluate", "export", "--trust-source")
    assert (refused.status, needs[0] in refused.err) == (2, True)
    for name in ("history.bin", "login.ini", ".env"):
        shutil.copy(store.folder / name, name)
    assert cli("reproduce", "export", "--trust-source").status == 0
    assert Path.cwd() == out.parent
