"""A search belongs to the env that it began with, and takes envs of unusual kinds."""

import re
import sys
from pathlib import Path

import psutil
import pytest
from tiny_studies import TINY

import evosearch
from evosearch.cli.main import main
from evosearch.errors import MachineError
from evosearch.execution.bookkeeper import Bookkeeper

SHOP = """\
from pathlib import Path

from tiny_studies import Dial


class Shop(Dial):
    def __init__(self):
        super().__init__()
        self.price = float(Path("price" + ".txt").read_text())

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.price, *rest
"""
ENV = "env.factory=shop:Shop"


@pytest.fixture
def price(store):
    Path("shop.py").write_text(SHOP)
    (file := Path("price.txt")).write_text("100")
    yield file
    sys.modules.pop("shop", None)


def test_edited_data_stops_a_search_and_then_starts_a_new_study(search, store, price, monkeypatch):
    first = search(ENV, "search.trials=1")
    end = Bookkeeper.end

    def end_then_edit(*arguments, **keywords):
        end(*arguments, **keywords)
        price.write_text("1")

    with monkeypatch.context() as patch, pytest.raises(MachineError, match=r"price\.txt"):  # noqa: PT012
        patch.setattr(Bookkeeper, "end", end_then_edit)
        search(ENV, "search.trials=3")
    assert {run.metrics["objective"] for run in store.find(role="trial", state="complete")} == {100}

    second = search(ENV, "search.trials=1")
    assert second.name != first.name
    assert [study.run.metrics["test/return"] for study in (first, second)] == [100, 1]


def test_data_that_is_edited_during_a_plain_run_stops_it(store, price):
    with pytest.raises(MachineError, match=r"price\.txt was changed"):
        evosearch.train(*TINY, ENV, store=True, on_progress=lambda _: price.write_text("1"))
    assert evosearch.train(*TINY, ENV, store=True).test_return == 1
    assert [run.state for run in store.find()] == ["killed", "complete"]


def test_an_export_names_what_it_cannot_hold(store, price, capsys):
    run = evosearch.train(*TINY[1:], env=lambda: __import__("shop").Shop(), store=True)
    assert main(["export", run.ref, "away"]) == 0
    shown = capsys.readouterr().out
    assert "<lambda>" in shown
    assert "Anywhere" not in shown


def test_an_env_that_allows_one_instance_is_searched(search):
    assert search("env.factory=unusual_envs:Dongle", "search.trials=2").selections


def test_an_env_with_a_process_of_its_own_is_searched_and_closed(search, tmp_path):
    (folder := tmp_path / "children").mkdir()
    before = set(psutil.Process().children(recursive=True))
    kwargs = {"env.kwargs.folder": str(folder)}
    assert search("env.factory=unusual_envs:Parent", "search.trials=2", **kwargs).selections
    left = set(psutil.Process().children(recursive=True)) - before
    # Python keeps these two helpers until it exits. The server's own children have its command too.
    helpers = {
        child
        for child in psutil.Process().children()
        if re.search("resource_tracker|forkserver", str(child.cmdline()))
    }
    assert left <= helpers
    assert {file.suffix for file in folder.iterdir()} == {".closed"}
