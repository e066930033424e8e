"""Our search against other tuners, at equal env steps.

python benchmarks/tuning/run.py FOLDER [--problems NAME ...] [--tuners NAME ...] [--workers 2]

Results gather in FOLDER, so the same command goes on where it stopped. DEHB asks for an older NumPy
than it needs, so install it with `pip install --no-deps -r benchmarks/tuning/peers.txt`.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import fmean

from problems import PROBLEMS
from tuners import TUNERS, Bench

from evosearch.config.compose import Recipe
from evosearch.core import seeds
from evosearch.training import experiment

HERE = Path(__file__).resolve().parent
RELEASED = "evosearch 0.1"
MARKS = 10, 20, 40  # the steps spent, in trainings on the full budget
SEARCHES = range(5000, 5020)  # seeds that the search was not developed on


@cache
def held_out_score(name, params, seed, repeats=4):
    """In Gymnasium. The winners of one seed's searches share their held-out seeds."""
    held_out = {"seed": seeds.derive(seed, "held out"), "repeats": repeats, "test.episodes": 5}
    settings = Recipe(values=PROBLEMS[name].start).settings(json.loads(params) | held_out)
    return experiment.run(settings).test_return


def validation_score(name, seed, repeats, params):
    changes = json.loads(params) | {"seed": seed, "repeats": repeats}
    settings = Recipe(values=PROBLEMS[name].start).settings(changes)
    return experiment.run(settings, test=False).validation_return


def winners_at_marks(tuner, problem, seed):
    """A training that would pass a mark does not count for it."""
    bench, winners, latest = Bench(problem, seed), {}, dict
    search = tuner(bench)
    for mark in MARKS:
        while bench.steps <= mark * problem.steps:
            winner, latest = latest, next(search)
        winners[mark] = winner()
    return winners


def released_winners(folder, name):
    checkout = folder / "26de1ed"
    variables = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, HERE / "released.py", name, *map(str, SEARCHES)]
    return json.loads(subprocess.check_output(command, env=variables, cwd=checkout))


def check_out_release(folder):
    if not (checkout := folder / "26de1ed").exists():
        checkout.mkdir()
        archive = subprocess.check_output(["git", "archive", "26de1ed"], cwd=HERE.parents[1])
        subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
        (checkout / "conf").rename(checkout / "evosearch/conf")


def measure(folder, name, tuner):
    if (file := folder / f"{name} {tuner}.json").exists():
        return
    if tuner == RELEASED:
        searches = released_winners(folder, name)
    else:
        searches = [winners_at_marks(TUNERS[tuner], PROBLEMS[name], seed) for seed in SEARCHES]
    rows = [
        {
            "mark": int(mark),
            "params": params,
            "score": held_out_score(name, json.dumps(params), seed),
        }
        for seed, winners in zip(SEARCHES, searches, strict=True)
        for mark, params in winners.items()
    ]
    file.write_text(json.dumps(rows))
    print(name, tuner, file=sys.stderr, flush=True)


def measure_scale(folder, name):
    """The starting settings, the median random setting, and the best that any tuner found."""
    space, chance = Bench(PROBLEMS[name], 0).space, seeds.generator(0, name)
    drawn = [{d.key: d.at(chance.random()) for d in space} for _ in range(41)]
    tuners = [json.loads(file.read_text()) for file in folder.glob(f"{name} *.json")]
    rows = sorted((row for rows in tuners for row in rows), key=lambda row: -row["score"])
    # The highest scores are largely luck, so their settings race on new seeds.
    field = list(dict.fromkeys(json.dumps(row["params"]) for row in rows))[:32]
    for seed, (repeats, survivors) in enumerate([(6, 8), (20, 1)], start=100):
        field = sorted(field, key=partial(validation_score, name, seed, repeats))[-survivors:]
    # Where seeds differ widely, even the race can end below a tuner's average winner.
    means = [fmean(row["score"] for row in rows if row["mark"] == MARKS[-1]) for rows in tuners]
    scale = {
        "start": [held_out_score(name, "{}", seed) for seed in SEARCHES],
        "random": sorted(held_out_score(name, json.dumps(p), 2 + i) for i, p in enumerate(drawn))[
            20
        ],
        "best": max(held_out_score(name, field[0], 0, repeats=60), *means),
    }
    (folder / f"{name}.scale").write_text(json.dumps(scale))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--tuners", nargs="+", choices=[*TUNERS, RELEASED])
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    folder, tuners = options.folder, options.tuners or [*TUNERS, RELEASED]
    folder.mkdir(parents=True, exist_ok=True)
    check_out_release(folder)
    with ProcessPoolExecutor(options.workers) as pool:
        jobs = [
            pool.submit(measure, folder, p, tuner) for p in options.problems for tuner in tuners
        ]
        for job in jobs:
            job.result()
        if options.tuners is None:
            missing = [p for p in options.problems if not (folder / f"{p}.scale").exists()]
            list(pool.map(measure_scale, [folder] * len(missing), missing))
    if options.tuners is None:
        from summary import summarise

        summarise(folder, options.problems, tuners, MARKS)


if __name__ == "__main__":
    main()
