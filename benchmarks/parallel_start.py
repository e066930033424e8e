"""Starts eight trainings at once in an empty folder, and counts the rounds in which all succeed."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from evosearch.tracking.store import Store

TINY = ["env=cartpole", "budget.steps=5000", "test.episodes=1", "workers=1"]


def succeeds(folder: Path, processes: int) -> bool:
    started = [
        subprocess.Popen(
            [sys.executable, "-m", "evosearch", *TINY, f"seed={seed}"],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for seed in range(processes)
    ]
    for process in started:
        output, _ = process.communicate()
        if process.returncode:
            print(output, file=sys.stderr)
    states = [run.state for run in Store(folder, create=False).find()]
    return states == ["complete"] * processes and not any(p.returncode for p in started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--processes", type=int, default=8)
    arguments = parser.parse_args()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    passed = 0
    for done in range(1, arguments.rounds + 1):
        with tempfile.TemporaryDirectory() as folder:
            passed += succeeds(Path(folder), arguments.processes)
        print(f"{passed} of {done} rounds succeeded", flush=True)
    sys.exit(passed != arguments.rounds)


if __name__ == "__main__":
    main()
