"""Several commands and launchers on one search, with a real MLflow server and PostgreSQL."""

import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import servers
from tiny_studies import SMALL_ENDING, TINY, plant

from evosearch.cli.main import main
from evosearch.runs.studies import read_study
from evosearch.sweeps import driver
from evosearch.sweeps.context import SweepContext
from evosearch.sweeps.search import Search
from evosearch.tracking.store import Store

ROOT = Path(__file__).parents[2]
faults = runpy.run_path(str(ROOT / "benchmarks/faults.py"))
problems = faults["problems"]
SEARCH = ("-m", "search=hybrid", *TINY, *SMALL_ENDING)


@pytest.fixture(scope="module")
def mlflow(database_server, tmp_path_factory):
    database = database_server.new_database("mlflow")
    with servers.mlflow_server(tmp_path_factory.mktemp("server"), database) as server:
        yield server


@pytest.fixture
def remote(mlflow, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow.url)
    monkeypatch.chdir(tmp_path)
    return Store()


@contextmanager
def machine(folder, *arguments):
    """A command with a working directory of its own, and the report left out."""
    Path(folder).mkdir(exist_ok=True)
    program = (
        "import sys; from evosearch.sweeps import driver; from evosearch.cli.main import main;"
        "driver.publish = lambda *_: print('PUBLISHED'); sys.exit(main())"
    )
    with (
        Path(folder, "output").open("w") as output,
        subprocess.Popen(
            [sys.executable, "-c", program, *arguments],
            cwd=folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def until(condition, *processes):
    while not condition():
        assert all(process.poll() is None for process in processes)
        time.sleep(0.1)


def files_with_the_password(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in files if servers.PASSWORD.encode() in path.read_bytes()]


def test_a_second_machine_joins_and_takes_over_from_one_that_froze(remote, postgres_url):
    search = (*SEARCH, "search.name=two", "search.trials=6", "search.lease=4")
    search = (*search, f"search.storage={postgres_url}")
    Path("a").mkdir()
    Path("a/00-gate.fault").touch()
    with machine("a", *search) as first:
        until(Path("a/at-the-gate").exists, first)
        with machine("b", *search) as second:
            until(lambda: len(remote.find(study="two", state="complete")) >= 2, first, second)
            os.kill(first.pid, signal.SIGSTOP)
            Path("a/at-the-gate").unlink()  # its worker ends the repeat, and the result waits
            assert second.wait() == 0
        finished = remote.find(study="two")
        os.kill(first.pid, signal.SIGCONT)
        assert first.wait() == 0

    outputs = [Path(name, "output").read_text() for name in "ab"]
    assert "its results are discarded" in outputs[0]
    assert "Joining the search" in outputs[1]
    assert [output.count("PUBLISHED") for output in outputs] == [0, 1]
    assert all("Winner:" in output for output in outputs)
    assert [(r.state, r.metrics) for r in remote.find(study="two")] == [
        (r.state, r.metrics) for r in finished
    ]
    study = read_study(remote, "two")
    assert problems(remote, study, 6, postgres_url) == []
    assert len(study.selections) == len(remote.find(study="two", role="winner")) == 1


def test_submitit_jobs_outlast_a_restart_and_every_command_reads_the_server(
    remote, database_server, postgres_url, capsys
):
    search = ("search.name=jobs", "search.trials=6", f"search.storage={postgres_url}")
    plant("gate")
    with machine(".", *SEARCH, *search, "hydra/launcher=submitit_local", "workers=2") as command:
        until(Path("at-the-gate").exists, command)
        database_server.stop()
        database_server.start()
        Path("at-the-gate").unlink()
        assert command.wait() == 0, Path("output").read_text()
    assert len(list(Path("mlruns/launcher").rglob("*_result.pkl"))) == 2
    assert files_with_the_password(".") == []
    study = read_study(remote, "jobs")
    assert problems(remote, study, 6, postgres_url) == []
    assert (study.run.folder() / "report.html").exists()

    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    for arguments, expected in [
        (["list"], "jobs"),
        (["list", "jobs"], study.trials[0].run.run_id[:8]),
        (["ui", "jobs"], os.environ["MLFLOW_TRACKING_URI"]),
        (["report", "jobs"], ".html"),
        (["evaluate", "jobs", "--episodes=3"], "3 fresh episodes"),
        (["reproduce", "jobs"], "match"),
    ]:
        assert main(arguments) == 0
        shown = "".join(capsys.readouterr())
        assert expected in shown
        assert servers.PASSWORD not in shown
    assert not Path("mlflow.db").exists()


def test_joblib_jobs_share_a_grid_and_report_its_failure(store):
    plant("raise")
    with machine(".", "-m", *TINY, "seed=0,1,2,3", "hydra/launcher=joblib", "workers=2") as grid:
        assert grid.wait() != 0
    output = Path("output").read_text()
    assert "Launching 2 jobs" in output
    assert "failed: RuntimeError: the dial came off" in output
    assert "1 of 4 runs failed" in output
    assert sorted(run.state for run in store.find(role="run")) == [*["complete"] * 3, "failed"]


def test_a_machine_that_cannot_share_the_store_is_refused(store, monkeypatch, capsys):
    search = (*SEARCH, "search.name=near", "search.lease=4")
    plant("gate")
    with machine(".", *search) as first:
        until(Path("at-the-gate").exists, first)
        monkeypatch.setattr("socket.gethostname", lambda: "far-away")
        assert main(search) != 0
        assert first.poll() is None
    error = capsys.readouterr().err
    assert "cannot share the SQLite store" in error
    assert "MLFLOW_TRACKING_URI=http://" in error
    assert [run.state for run in store.find()] == ["running", "running"]


def test_a_node_that_runs_out_of_time_calls_the_others_to_one_selection(search, store, monkeypatch):
    """The other, which has time, helps, then goes on to its own total and selects again."""
    joined, publications = threading.Barrier(2), []
    announce = Search.announce

    def start_together(*arguments):
        if not publications:
            joined.wait()
        announce(*arguments)

    def hurried_clock():
        """Its time is up once two trials have finished."""
        return 10_000 * (sum(run.state != "running" for run in store.find(role="trial")) >= 2)

    monkeypatch.setattr(Search, "announce", start_together)
    monkeypatch.setattr(driver, "publish", lambda _, study: publications.append(study))
    shared = "search.name=hurry", "search.trials=20"
    with ThreadPoolExecutor(2) as threads:
        hurried = threads.submit(search, *shared, "search.timeout=1000", clock=hurried_clock)
        study = threads.submit(search, *shared).result()
    assert hurried.result().selections[0].winner == study.selections[0].winner
    seen = [int(selection.winner.tags["evosearch.selection"]) for selection in study.selections]
    assert seen[0] < seen[1] == 20
    assert len(publications) == len(seen) == 2
    assert problems(Store(), study, 20) == []


def test_a_search_with_another_storage_waits_for_the_one_that_runs(search, store, caplog):
    shared = "search.name=apart", "search.trials=3"
    plant("gate")
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(search, *shared)
        until(lambda: Path("at-the-gate").exists() or first.done())
        second = threads.submit(search, *shared, "search.storage=other.log")
        until(lambda: "running with another storage" in caplog.text or second.done())
        assert len(store.find(role="trial")) == 1
        Path("at-the-gate").unlink()
    assert first.result().selections == second.result().selections
    assert problems(store, second.result(), 3, "other.log") == []


def test_a_node_with_a_smaller_total_waits_for_the_larger(search, store):
    plant("gate")
    with ThreadPoolExecutor(2) as threads:
        larger = threads.submit(search, "search.name=sizes", "search.trials=15")
        until(lambda: Path("at-the-gate").exists() or larger.done())
        smaller = threads.submit(search, "search.name=sizes", "search.trials=2")
        until(lambda: store.find(role="trial", state="complete") or smaller.done())
        Path("at-the-gate").unlink()
    assert len(larger.result().selections) == len(smaller.result().selections) == 1
    assert problems(store, smaller.result(), 15) == []


def test_those_who_join_a_selection_with_larger_totals_extend_it_once(store, monkeypatch):
    """One of them through a launcher, whose command has to launch again."""
    search, everyone, run_all = (*SEARCH, "search.name=late"), [], SweepContext.run_all
    with ExitStack() as running:

        def join_then_select(*arguments):
            monkeypatch.setattr(SweepContext, "run_all", run_all)
            for more in ("search.trials=4",), ("search.trials=5", "hydra/launcher=joblib"):
                everyone.append(running.enter_context(machine(".", *search, *more)))
            (nodes,) = store.files.glob("studies/late*/nodes")
            until(lambda: len(list(nodes.iterdir())) == 4, *everyone)
            run_all(*arguments)

        monkeypatch.setattr(SweepContext, "run_all", join_then_select)
        monkeypatch.setattr(driver, "publish", lambda *_: None)
        assert main([*search, "search.trials=2"]) == 0
        assert [process.wait() for process in everyone] == [0, 0]
    study = read_study(store, "late")
    assert [s.winner.tags["evosearch.selection"] for s in study.selections] == ["2", "5"]
    assert problems(store, study, 5) == []


def test_stopping_a_local_launcher_stops_its_jobs_and_says_so_in_the_store(store):
    plant("gate")
    with machine(".", *SEARCH, "hydra/launcher=submitit_local") as command:
        until(Path("at-the-gate").exists, command)
        children = psutil.Process(command.pid).children(recursive=True)
        command.terminate()
        command.wait()
        assert faults["survivors"](children) == []
    assert [run.state for run in store.find()] == ["killed", "killed"]
