"""Whether a long study of tiny runs stays flat in time and memory, and can still be read.

python benchmarks/long_study.py [--trials 1000]
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from evosearch.config.compose import Recipe
from evosearch.execution.bookkeeper import Bookkeeper
from evosearch.sweeps.search import run_search

TINY = (
    *("search=hybrid", "env=cartpole", "budget.steps=8000", "search.name=long"),
    *("de.population_size=8", "nes.population_size=16", "validation.episodes=4", "test.episodes=4"),
)


def measure(trials):
    """After each trial: the clock, the owner's CPU time, and megabytes of owner and workers."""
    marks, record, owner = [], Bookkeeper.end, psutil.Process()

    def record_and_mark(*arguments, **keywords):
        record(*arguments, **keywords)
        workers = sum(child.memory_info().rss for child in owner.children())
        marks.append(
            (time.monotonic(), time.process_time(), owner.memory_info().rss / 1e6, workers / 1e6)
        )

    Bookkeeper.end = record_and_mark
    run_search(Recipe((*TINY, f"search.trials={trials}")))
    return marks


def command_seconds(*arguments):
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "evosearch", *arguments], check=True, capture_output=True)
    return time.monotonic() - started


def main(trials):
    marks = measure(trials)
    window, warm_up = trials // 10, trials // 50
    spans = {"first": (warm_up, warm_up + window), "last": (trials - 1 - window, trials - 1)}
    seconds = {}
    for name, (first, last) in spans.items():
        seconds[name] = marks[last][0] - marks[first][0]
        bookkeeping = (marks[last][1] - marks[first][1]) / window
        print(
            f"{name} {window} trials: {seconds[name]:.1f} s, bookkeeping {bookkeeping:.3f} CPU-s "
            f"a trial; then {marks[last][2]:.0f} MB in the owner, {marks[last][3]:.0f} in workers"
        )
    print(f"last against first: {seconds['last'] / seconds['first']:.2f}")
    for command in ("list", "report"):
        print(f"evosearch {command}: {command_seconds(command, 'long'):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(Path(folder)):
        main(parser.parse_args().trials)
