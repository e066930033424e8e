"""What a trial costs the parts of a cluster that all workers share.

PYTHONPATH=tests/support python benchmarks/storage_costs.py [--trials 200]

One process runs a search of short trials against PostgreSQL and an MLflow server on loopback.
Turns in the storage come one after another, and one server process has one core, so each cost
caps the trials that any number of workers can finish in a second.
"""

import argparse
import os
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil
import servers

import evosearch
from evosearch.cluster import storage
from evosearch.sweeps import search
from evosearch.sweeps.tuning import Tuning

SHORT = "env=cartpole", "budget.steps=40000", "test.episodes=2", "workers=1"
WARM_UP = 20  # trials: the sampler is random at first, and libraries load


def cpu_seconds(process):
    family = psutil.Process(process.pid).children(recursive=True)
    return sum(sum(member.cpu_times()[:2]) for member in family)


def measure(name, location, trials, mlflow):
    """Seconds for each trial: in turns, of the server's CPU, and in all."""
    in_turns, marks, record = [0.0], [], Tuning.record

    def open_timed(*arguments):
        opened = storage.open_storage(*arguments)
        exclusively = opened.exclusively

        @contextmanager
        def timed():
            started = time.perf_counter()
            with exclusively():
                yield
            in_turns[0] += time.perf_counter() - started

        opened.exclusively = timed
        return opened

    def record_and_mark(tuning, outcome):
        record(tuning, outcome)
        if len(tuning.trials) in (WARM_UP, trials):
            marks.append((in_turns[0], cpu_seconds(mlflow.process), time.perf_counter()))

    with (
        patch.object(search, "open_storage", open_timed),
        patch.object(Tuning, "record", record_and_mark),
    ):
        evosearch.search(*SHORT, name=name, trials=trials, storage=location)
    return [(last - first) / (trials - WARM_UP) for first, last in zip(*marks, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200)
    trials = parser.parse_args().trials
    with (
        TemporaryDirectory() as folder,
        chdir(folder),
        servers.postgres(durable=True) as database,
        servers.mlflow_server(Path(folder), database.new_database("mlflow")) as mlflow,
    ):
        os.environ["MLFLOW_TRACKING_URI"] = mlflow.url
        locations = {"journal": "journal.log", "PostgreSQL": database.new_database("optuna")}
        costs = {name: measure(name, place, trials, mlflow) for name, place in locations.items()}
    print("| Storage | In turns | MLflow server's CPU | A whole short trial |\n|---|---|---|---|")
    for name, seconds in costs.items():
        print(f"| {name} | {' | '.join(f'{1000 * s:.0f} ms' for s in seconds)} |")


if __name__ == "__main__":
    main()
