"""Kills a search at random moments, resumes it each time, and checks that nothing was lost.

python benchmarks/faults.py [--kills 100] [--trials 30] [--seed 0] [--workers 1]

Each start is a real `evosearch -m search=hybrid`, forked from a process that has the libraries
loaded, so that the time goes into the search. With one worker, the result must also equal
that of a search that was left alone.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import optuna
import psutil

from evosearch.cluster.record import SweepRecord
from evosearch.cluster.storage import open_storage
from evosearch.runs.studies import read_study
from evosearch.tracking.store import Store

NAME = "faults"
TINY = (
    *("env=cartpole", "budget.steps=40000", "de.population_size=8", "nes.population_size=16"),
    *("validation.episodes=4", "test.episodes=2", "search.retries=1000", f"search.name={NAME}"),
)
BLOWS = ("kill -9 all", "kill -9 parent", "kill -9 worker", "SIGTERM", "Ctrl-C")
KILLS_PER_STUDY = 20  # enough to reach its final selection and its report
PRELOADED = [
    "evosearch.sweeps.multirun",
    "evosearch.tracking.client",
    "evosearch.rollout.cpu.driver",
]
FINISHED = {"COMPLETE": "complete", "FAIL": "failed"}

COMMAND = """
import os, sys
from evosearch.cli.main import main
os.setsid()
os.chdir(folder)
log = os.open("output.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
os.dup2(log, 1), os.dup2(log, 2)
sys.exit(main(arguments))
"""


def start(folder, trials, workers):
    folder.mkdir(exist_ok=True)
    arguments = ["-m", "search=hybrid", *TINY, f"search.trials={trials}", f"workers={workers}"]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    names = {"folder": str(folder), "arguments": arguments}
    process = context.Process(target=exec, args=(COMMAND, names))
    process.start()
    return process


def finish(folder, trials, workers):
    process = start(folder, trials, workers)
    process.join()
    if process.exitcode:
        sys.exit(
            f"The search ended with {process.exitcode}:\n{(folder / 'output.log').read_text()}"
        )
    return read_study(Store(folder), NAME)


def strike(process, blow, children):
    """False if there was nobody to hit."""
    with contextlib.suppress(ProcessLookupError, psutil.Error):
        if blow == "kill -9 worker":
            workers = [child for child in children if "popen_loky" in " ".join(child.cmdline())]
            for worker in workers[:1]:
                worker.kill()
            return bool(workers)
        number = {"SIGTERM": signal.SIGTERM, "Ctrl-C": signal.SIGINT}.get(blow, signal.SIGKILL)
        (os.killpg if blow in ("kill -9 all", "Ctrl-C") else os.kill)(process.pid, number)
        return True
    return False


def survivors(children, patience=60):
    def alive(child):
        with contextlib.suppress(psutil.NoSuchProcess):
            return child.is_running() and child.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + patience
    while any(map(alive, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(alive, children))


def finished_runs(folder):
    runs = Store(folder, create=False).find()
    done = (run for run in runs if run.role != "study" and run.state in FINISHED.values())
    return {run.run_id: (run.state, run.metrics) for run in done}


def problems(store, study, trials, location=None):
    """What is wrong with a study that should be finished."""
    runs = store.find(study=study.name)
    if location is None:
        (location,) = map(str, store.files.glob(f"studies/{study.name}.*/journal.log"))
    with contextlib.closing(open_storage(location)) as storage:
        newest = SweepRecord(storage, study.name).name
        in_optuna = optuna.load_study(study_name=newest, storage=storage.optuna).trials
    numbers = sorted(int(run.tags["evosearch.trial"]) for run in runs if run.role == "trial")
    checks = {
        "trials were lost or doubled": numbers == list(range(trials)),
        "there is not exactly one parent": sum(run.role == "study" for run in runs) == 1,
        "a run was left unfinished": all(run.state in FINISHED.values() for run in runs),
        "there is no winner": bool(study.selections) and not study.provisional,
        "MLflow and Optuna disagree": {t.number: (t.state, t.score) for t in study.trials}
        == {t.number: (FINISHED.get(t.state.name), t.value) for t in in_optuna},
    }
    return [problem for problem, fine in checks.items() if not fine]


def essence(study):
    """What a study found, without ids and times."""
    weights = "evosearch.weights_sha256"
    trials = [(t.number, t.state, t.params, t.score, t.run.tags.get(weights)) for t in study.trials]
    last = study.selections[-1]
    return trials, last.trial.number, last.winner.tags[weights], last.winner.metrics["test/return"]


def torture(root, kills, trials, seed, workers=1):
    """Studies follow one another until every blow has landed. Gives the problems found."""
    chance, blows, found = random.Random(seed), Counter(), []
    unbroken = finish(root / "unbroken", trials, workers)
    while blows.total() < kills:
        folder = root / f"after-{blows.total()}-kills"
        kept, process, before = {}, None, blows.total()
        while blows.total() < min(kills, before + KILLS_PER_STUDY):
            process = process or start(folder, trials, workers)
            # First while the store is being made; then mostly once work is under way.
            if blows.total() > before and chance.random() < 0.75:
                _await_progress(folder, process)
            process.join(chance.uniform(0, 1.5 if blows.total() > before else 3))
            if process.exitcode is not None:
                break
            children = _children(process)
            if strike(process, blow := chance.choice(BLOWS), children):
                blows[blow] += 1
                if blow != "kill -9 worker":
                    process.join()
                    process = None
                    found += [f"{child} outlived {blow}" for child in survivors(children)]
                    kept = finished_runs(folder) | kept
        if process:
            process.join()
            if process.exitcode:
                found.append(f"a resumed search ended with {process.exitcode}, in {folder}")
        study = finish(folder, trials, workers)
        found += problems(Store(folder), study, trials)
        if (final := finished_runs(folder)) | kept != final:
            found.append("a finished run was changed")
        if any(trial.state == "failed" for trial in study.trials):
            found.append("a trial failed")
        if workers == 1 and essence(study) != essence(unbroken):
            found.append("the resumed study differs from the unbroken one")
        print(f"{blows.total()} kills so far, {len(found)} problems: {dict(blows)}", flush=True)
    return found


def _children(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def _await_progress(folder, process):
    """Until a worker has written a checkpoint, or a few seconds have passed."""
    since = time.time()
    while process.is_alive() and time.time() - since < 3:
        with contextlib.suppress(FileNotFoundError):
            written = folder.glob("mlruns/studies/checkpoints/*")
            if any(path.stat().st_mtime > since for path in written):
                return
        time.sleep(0.02)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for option, default in {"kills": 100, "trials": 30, "seed": 0, "workers": 1}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    root = Path(tempfile.mkdtemp(prefix="evosearch-faults-"))
    found = torture(root, **vars(parser.parse_args()))
    print(
        "\n".join(found) or "No trial was lost, doubled or left running.",
        f"Stores: {root}",
        sep="\n",
    )
    sys.exit(bool(found))
