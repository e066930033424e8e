"""What a trial costs the parts of a cluster that all workers share.

PYTHONPATH=tests/support python benchmarks/storage_costs.py [--trials 200]

One process runs a search of short trials against PostgreSQL and an MLflow server on loopback.
Transactions in the storage come one after another, and one server process has one core, so each
cost caps the trials that any number of workers can finish in a second.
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
from evosearch.execution.bookkeeper import Bookkeeper
from evosearch.sweeps import search

SHORT = "env=cartpole", "budget.steps=40000", "test.episodes=2", "workers=1"
WARM_UP = 20  # trials: the sampler is random at first, and libraries load


def cpu_seconds(process):
    family = psutil.Process(process.pid).children(recursive=True)
    return sum(sum(member.cpu_times()[:2]) for member in family)


def measure(name, location, trials, mlflow):
    """Seconds for each trial: in transactions, of the server's CPU, and in all."""
    locked, marks, record = [0.0], [], Bookkeeper.end

    def open_timed(*arguments):
        opened = storage.open_storage(*arguments)
        transaction = opened.transaction

        @contextmanager
        def timed(study_id):
            started = time.perf_counter()
            with transaction(study_id):
                yield
            locked[0] += time.perf_counter() - started

        opened.transaction = timed
        return opened

    def record_and_mark(bookkeeper, active, *arguments, **keywords):
        record(bookkeeper, active, *arguments, **keywords)
        if active.status.name in (f"trial {WARM_UP - 1}", f"trial {trials - 1}"):
            marks.append((locked[0], cpu_seconds(mlflow.process), time.perf_counter()))

    with (
        patch.object(search, "open_storage", open_timed),
        patch.object(Bookkeeper, "end", record_and_mark),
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
    print("| Storage | Transactions | MLflow server's CPU | Whole trial |\n|---|---|---|---|")
    for name, seconds in costs.items():
        print(f"| {name} | {' | '.join(f'{1000 * s:.0f} ms' for s in seconds)} |")


if __name__ == "__main__":
    main()
