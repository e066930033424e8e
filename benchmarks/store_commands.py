"""CPU seconds of the commands that read and delete, on a small store and on a large one.

python benchmarks/store_commands.py FOLDER

The stores are trained in FOLDER/small and FOLDER/large, which takes about four minutes, and are
used again if they exist. Each has one grid and one study. Each command is a process of its own.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

SHORT = "budget.steps=100000 test.episodes=1 workers=1"
GRIDS = {
    "small": "env=cartpole,acrobot switchover=0,1 seed=0,1,2",
    "large": "env=cartpole,acrobot,mountain_car,pendulum,mountain_car_continuous "
    "switchover=0,0.1,0.5,1 nes.sigma=0.1,0.2,0.4,0.8,1.6 seed=range(10)",
}
TRIALS = {"small": 10, "large": 100}
LOAD = "import evosearch; s = evosearch.load_study('timed'); s.to_dataframe(); s.to_optuna()"
COMMANDS = (
    "list GRID",
    "list GRID --latex",
    "report GRID",
    "compare GRID",
    "export GRID out",
    "evaluate RUN --json --episodes 100",
    "load_study",
    "delete RUN --yes",
    "delete timed --yes",
    "delete GRID --yes",
)


def run(folder, *arguments):
    """Gives the output and the CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, check=True)
    return done.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def evosearch(folder, line):
    return run(folder, "-m", "evosearch", *line.split())


def measure(folder, size):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "mlflow.db").exists():
        evosearch(folder, f"-m {GRIDS[size]} {SHORT}")
    search = f"search=hybrid env=acrobot search.name=timed search.trials={TRIALS[size]}"
    evosearch(folder, f"-m {search} {SHORT}")
    listed = json.loads(evosearch(folder, "list --json")[0])
    grid, first = (next(r["run_id"] for r in listed if r["role"] == x) for x in ("grid", "run"))
    with TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "store"))
        evosearch(copy, "list")  # The first command in a copy updates its paths.
        for command in COMMANDS:
            line = command.replace("GRID", grid).replace("RUN", first)
            yield (run(copy, "-c", LOAD) if command == "load_study" else evosearch(copy, line))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    columns = [list(measure(folder / size, size)) for size in GRIDS]
    print("| Command | 12 runs, 10 trials | 1,000 runs, 100 trials |\n|---|---|---|")
    for command, *seconds in zip(COMMANDS, *columns, strict=True):
        print(f"| `{command}` | {' | '.join(f'{s:.1f} s' for s in seconds)} |")


if __name__ == "__main__":
    main()
