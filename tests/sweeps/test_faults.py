import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
from submitit.core.utils import UncompletedJobError
from tiny_studies import SMALL_ENDING, TINY, plant

from evosearch.cluster.trial_store import TrialStore
from evosearch.errors import MachineError, UserError
from evosearch.execution.estimates import TimeEstimate
from evosearch.execution.job import ActiveJob
from evosearch.policies.imports import find
from evosearch.runs.studies import read_study
from evosearch.sweeps.plan import Plan
from evosearch.tracking.client import Client
from evosearch.tracking.store import Store, StoreError

ROOT = Path(__file__).parents[2]
faults = runpy.run_path(str(ROOT / "benchmarks/faults.py"))


def by_number(study):
    return sorted(study.trials, key=lambda trial: trial.number)


def test_each_kind_of_bad_env_fails_its_own_trial_with_the_reason(search, store):
    reasons = {
        "raise": "RuntimeError: the dial came off",
        "exit": "SystemExit: 3",
        "vanish": "exited with code 4",
        "segfault": "SIGSEGV",
    }
    plant(*reasons)
    study = search("search.trials=6")
    trials = by_number(study)
    assert [trial.state for trial in trials] == ["failed"] * 4 + ["complete"] * 2
    assert all(r in trial.run.reason for r, trial in zip(reasons.values(), trials, strict=False))
    assert faults["problems"](store, study, 6) == []


def test_a_hang_fails_its_trial(search):
    plant("freeze")
    hung, sound = by_number(search("search.trials=2", "search.hang_timeout=10"))
    assert (hung.state, sound.state) == ("failed", "complete")
    assert "search.hang_timeout" in hung.run.reason
    assert not psutil.pid_exists(int(Path("hanging").read_text()))


def test_a_killed_workers_trial_reruns_a_bounded_number_of_times(search, store):
    plant("kill", "kill", "kill")
    given_up, rerun = by_number(search("search.trials=2", "search.retries=1"))
    assert (given_up.state, rerun.state) == ("failed", "complete")
    assert "SIGKILL" in given_up.run.reason
    assert len(store.find(role="trial")) == 2


def test_first_trials_that_fail_alike_stop_the_search(search, store):
    """The env is in a working directory that the process did not start in, as in a notebook."""
    Path("local_dial.py").write_text("import tiny_studies\nclass Dial(tiny_studies.Dial): ...\n")
    env = {"env.factory": find("local_dial:Dial", "env.factory")}
    with pytest.raises(UserError, match=r"failed alike\. RuntimeError: the dial came off"):
        search("+env.kwargs.broken=true", **env)
    assert [run.state for run in store.find()] == ["failed"] * 4


def test_a_study_that_failed_before_any_result_starts_anew_once_the_cause_is_gone(search):
    plant("raise", "raise", "raise")
    with pytest.raises(UserError, match="failed alike"):
        search("search.trials=3")
    assert [trial.state for trial in search("search.trials=3").trials] == ["complete"] * 3


def test_a_fault_of_the_machine_fails_no_trial(search, store):
    plant(*["disk"] * 5)
    with pytest.raises(MachineError, match=r"trial 0 was stopped, .* No space left"):
        search("search.trials=2", "search.retries=0")
    assert [run.state for run in store.find()] == ["killed", "killed"]
    study = search("search.trials=2", "search.retries=0")  # outlasts the two that are left
    assert [trial.state for trial in study.trials] == ["complete"] * 2
    assert faults["problems"](store, study, 2) == []


def test_slurms_time_limit_leaves_the_study_for_other_jobs(search, store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UncompletedJobError):  # noqa: PT012
        patch.setattr(ActiveJob, "verdict", Mock(side_effect=UncompletedJobError("Timed out.")))
        search("search.trials=2")
    assert [run.state for run in store.find()] == ["killed", "killed"]
    assert faults["problems"](store, search("search.trials=2"), 2) == []


@pytest.mark.parametrize("kept", [0.15, 0.4, 0.7])
def test_a_truncated_journal_adds_no_run(search, store, kept):
    whole, runs = search("search.trials=4"), store.find()
    (journal,) = store.files.rglob("journal.log")
    journal.write_bytes(journal.read_bytes()[: int(kept * journal.stat().st_size)])
    again = search("search.trials=4")
    assert [run.run_id for run in store.find()] == [run.run_id for run in runs]
    assert faults["essence"](again) == faults["essence"](whole)
    assert faults["problems"](store, again, 4) == []


def test_a_trial_that_ends_as_the_database_fills_up_stays_complete(search, store, monkeypatch):
    apply = Client.apply

    def full(*_):
        raise StoreError("database or disk is full")

    def fill_up(self, change, files):
        if change.state == "complete":
            patch.setattr(Client, "apply", full)
            patch.setattr(Client, "create_run", full)
            full()
        apply(self, change, files)

    with monkeypatch.context() as patch:
        patch.setattr(Client, "apply", fill_up)
        with pytest.raises(StoreError):
            search("search.trials=2")
    assert [run.state for run in store.find()] == ["killed", "complete"]


class Crash(BaseException):
    """With the tidying up turned off, as good as kill -9."""


def test_a_crash_at_each_kind_of_write_resumes_to_the_unbroken_study(search, store, monkeypatch):
    unbroken = search("search.trials=14", "search.name=unbroken")
    writes = [
        (Store, "start", 1),
        (TrialStore, "add", 2),
        (Store, "start", 4),
        (Store, "finish", 6),  # MLflow has the trial's end, and Optuna does not
        (Store, "start", 3),  # the winner
    ]
    for owner, method, count in writes:
        with monkeypatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
            _crash_after(patch, owner, method, count)
            search("search.trials=14", "search.name=broken")
        for journal in store.files.glob("studies/broken*/journal.log"):
            with journal.open("ab") as file:
                file.write(b'{"op_code":4,"wor')
    resumed = search("search.trials=14", "search.name=broken")
    assert faults["essence"](resumed) == faults["essence"](unbroken)
    assert faults["problems"](store, resumed, 14) == []


def _crash_after(patch, owner, method, count):
    real, calls = getattr(owner, method), []

    def dead(*_, **__):
        raise Crash

    def write(*arguments, **keywords):
        result = real(*arguments, **keywords)
        calls.append(result)
        if len(calls) == count:
            patch.setattr(Store, "finish", dead)
            patch.setattr(TrialStore, "put", dead)
            raise Crash
        return result

    patch.setattr(owner, method, write)


def test_a_trial_that_keeps_taking_the_search_down_is_given_up(search, monkeypatch):
    # Trial 0 is hit before any worker has it, which is not held against it; trial 1 in training.
    for owner, method, count in [(Store, "start", 2), (ActiveJob, "verdict", 2)]:
        with monkeypatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
            _crash_after(patch, owner, method, count)
            search("search.trials=2", "search.retries=0")
    sound, fatal = by_number(search("search.trials=2", "search.retries=0"))
    assert (sound.state, fatal.state) == ("complete", "failed")
    assert "interrupted" in fatal.run.reason


def test_an_edited_env_never_reaches_a_new_worker(search, store, monkeypatch):
    source = Path("edited_env.py")
    source.write_text("from tiny_studies import Dial\n")
    start = Store.start

    def start_then_edit(*arguments, **keywords):
        source.write_text("from tiny_studies import Dial  # edited\n")
        return start(*arguments, **keywords)

    monkeypatch.setattr(Store, "start", start_then_edit)
    with pytest.raises(UserError, match=r"edited_env\.py was edited"):
        search("env.factory=edited_env:Dial")
    assert not store.find(state="running")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_an_unguarded_script(store, how):
    overrides = (*TINY, *SMALL_ENDING, "search.name=script")
    Path("script.py").write_text(f"import evosearch\nevosearch.search(*{overrides!r})\n")
    plant("freeze")
    with subprocess.Popen([sys.executable, "script.py"]) as script:
        while not Path("hanging").exists():
            assert script.poll() is None
            time.sleep(0.1)
        children = psutil.Process(script.pid).children(recursive=True)
        script.send_signal(how)
    assert faults["survivors"](children) == []
    if how == signal.SIGTERM:
        study = read_study(store, "script")
        assert (study.run.state, study.trials[0].state) == ("killed", "killed")


def test_a_short_run_of_the_fault_script(tmp_path):
    assert faults["torture"](tmp_path, kills=3, trials=8, seed=0) == []


def test_one_kill_of_a_worker_that_holds_many_repeats_counts_once(search, monkeypatch):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    monkeypatch.setattr(Plan, "repeats_on_gpu", 6)
    plant("kill")
    (trial,) = search("search.trials=1", "repeats=6", "search.retries=1").trials
    assert (trial.state, trial.run.tags["evosearch.interruptions"]) == ("complete", "1")


def test_a_resumed_test_keeps_the_number_of_seeds_that_it_began_with(search, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
        patch.setattr(TimeEstimate, "final_repeats", lambda *_: 3)
        _crash_after(patch, Store, "start", 3)
        search("search.trials=1")
    assert search("search.trials=1").selections[0].winner.metrics["repeats"] == 3
