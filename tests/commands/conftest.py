import sys
from functools import partial

import pytest
from small_runs import WALK, run_cli
from stored_results import empty_store


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The user's working directory, with their env and no store."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "work" / "walk.py").write_text(WALK)
    yield tmp_path / "work"
    sys.modules.pop("walk", None)


@pytest.fixture
def store(folder):
    return empty_store(folder)


@pytest.fixture
def cli(folder, capsys):
    return partial(run_cli, capsys)
