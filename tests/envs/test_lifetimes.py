"""Envs that allow one copy in a process, or that have processes of their own."""

import multiprocessing
import os
from functools import partial

import pytest
from unusual_envs import Dongle, Lamp, Parent, tiny

from evosearch.core.processes import sigterm_as_interrupt
from evosearch.errors import UserError
from evosearch.reporting import video
from evosearch.training import experiment


@pytest.mark.parametrize("when", ["made", "reset"])
def test_an_env_that_allows_one_copy_is_trained_tested_and_filmed(when):
    settings = tiny(Dongle, env__kwargs={"when": when}, repeats=2, test__episodes=16)
    result = experiment.run(settings)
    assert (result.test_returns, result.reproducible) == ([5, 5], True)
    assert list(experiment.evaluate(settings, result.policy, 16, 0)) == [5] * 16
    assert video.animate(result)
    assert Dongle.holder is None


def test_an_env_is_closed_when_its_wrapper_fails():
    with pytest.raises(UserError, match="wrappers"):
        experiment.check(tiny(Dongle, env__wrappers=[{"_target_": lambda env: None}]))
    assert Dongle.holder is None


def test_an_env_that_can_never_be_made_again_is_refused():
    licences = [1]

    def once():
        licences.pop()
        return Lamp()

    with pytest.raises(UserError, match=r"cannot be made again after close\(\)"):
        experiment.check(tiny(once))


def test_workers_start_and_stop_an_envs_children_in_any_way(tmp_path):
    methods = [None, "spawn", "forkserver", "subprocess"]

    def family():
        """One of each, in workers only: each costs a new interpreter."""
        in_worker = os.getpid() != parent and methods
        return Parent(tmp_path, methods.pop() if in_worker else "fork")

    parent = os.getpid()
    result = experiment.run(tiny(family, workers=2), test=False)
    assert result.validation_return == 5
    files = list(tmp_path.iterdir())
    assert {file.suffix for file in files} == {".closed"}
    assert sum(not file.name.startswith(f"{parent}-") for file in files) >= 4


def test_a_forked_child_does_not_hide_its_workers_death(tmp_path):
    with pytest.raises(RuntimeError, match="worker process died"):
        experiment.run(tiny(partial(Parent, tmp_path, "fork", dies=True), workers=2))


def test_an_env_can_terminate_its_forked_child_quietly(capfd):
    ours, theirs = multiprocessing.Pipe()

    def serve():
        theirs.send("ready")
        theirs.recv()

    with sigterm_as_interrupt():
        child = multiprocessing.get_context("fork").Process(target=serve)
        child.start()
        ours.recv()
        child.terminate()
        child.join()
    assert "Traceback" not in capfd.readouterr().err
