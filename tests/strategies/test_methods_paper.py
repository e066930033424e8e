"""The files and commands of docs/methods-paper.md, with smaller numbers."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from evosearch.sweeps import driver

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "methods-paper.md").read_text()
SMALLER = {"1_000_000": "10_000", "trials=20": "trials=1", "repeats=10": "repeats=2"}
BRIEF = "test.episodes=1", "workers=1"


@pytest.fixture(autouse=True)
def files(folder):
    for name, text in re.findall(r"Save this as `(.+?)`.*?```\w+\n(.*?)```", PAGE, re.S):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    yield
    sys.modules.pop("cem", None)


def test_from_a_new_strategy_to_a_table_and_figures(cli, store, monkeypatch):
    monkeypatch.setattr(driver, "publish", lambda *_: None)  # three reports and nine models
    script = re.search(r"```sh\n(.*?)```", PAGE, re.S)[1].replace("\\\n", "")
    for large, small in SMALLER.items():
        script = script.replace(large, small)
    tune, compare, export = (shlex.split(line)[1:] for line in script.splitlines())
    assert cli(*tune, *BRIEF).ref
    grid = cli(*compare, *BRIEF).ref
    assert cli(*(grid if word == "GRID" else word for word in export)).status == 0

    table = Path("paper/table.tex").read_text()
    assert all(word in table for word in ("tabular", "cem", "de", "nes", "acrobot", "cartpole"))
    assert Path("paper/figures/learning_curves.pdf").read_bytes().startswith(b"%PDF")
    methods = {(r.params["nes._target_"], r.params["switchover"]) for r in store.find(parent=grid)}
    assert len(methods) == 3

    Path("cem.py").unlink()
    del sys.modules["cem"]
    run = next(Path("paper/runs").glob("*/source/cem.py")).parents[1]
    assert "bit for bit" in cli("reproduce", run, "--trust-source").out


def test_the_strategy_passes_the_contract_tests():
    (source,) = re.findall(r"```python\n(.*?)```", (DOCS / "own-strategy.md").read_text(), re.S)
    Path("test_cem.py").write_text(source)
    suite = runpy.run_path("test_cem.py")["TestCEM"]()
    for name in filter(lambda name: name.startswith("test_"), dir(suite)):
        getattr(suite, name)()
