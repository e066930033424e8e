"""Times evosearch beside its peers and against its own targets, and prints Markdown tables."""

import argparse
import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from speed_common import TRIVIAL, Stopwatch, Timing

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("EVOSEARCH_PEERS", HERE.parent / ".venv-peers")).absolute()
SECONDS = 2
CLASSIC = {
    "cartpole": "CartPole-v1",
    "mountain_car": "MountainCar-v0",
    "mountain_car_continuous": "MountainCarContinuous-v0",
    "acrobot": "Acrobot-v1",
    "pendulum": "Pendulum-v1",
}
WALKERS = {
    "bipedal_walker": "BipedalWalker-v3",
    "bipedal_walker_hardcore": "BipedalWalkerHardcore-v3",
}
LANDER, LANDER_ID = "env=lunar_lander", "LunarLander-v3"
IN_GYMNASIUM = "backend=gymnasium", "budget.steps=100000"
LONG_IN_GYMNASIUM = "backend=gymnasium", "budget.steps=1000000"
TINY = "env=cartpole", "budget.steps=5000", "test.episodes=2", "validation.episodes=4"
FULL = "budget.steps=10000000"
LARGEST = "nes.population_size=16384", "de.population_size=16384", "policy.hidden=[64,64]", FULL
SHORT_SEARCH = LANDER, "test.episodes=2", "search.final_repeats=5"


def run(command, folder=None, **variables):
    """The last line that a command prints. It runs in an empty folder, unless given one."""
    path = os.pathsep.join([str(HERE), str(HERE.parent / "docs" / "examples")])
    variables = os.environ | {"PYTHONPATH": path, "SDL_VIDEODRIVER": "dummy"} | variables
    with TemporaryDirectory() as empty:
        done = subprocess.run(
            command, cwd=folder or empty, env=variables, capture_output=True, text=True
        )
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return done.stdout.rstrip().rpartition("\n")[2]


def ask(python, side, function, **kwargs):
    answers = json.loads(run([python, HERE / side, function, json.dumps(kwargs)]))
    return [Timing(**answer) if isinstance(answer, dict) else answer for answer in answers]


ours = partial(ask, sys.executable, "speed_evosearch.py")
peer = partial(ask, PEERS / "bin" / "python", "speed_peers.py")


# Comparisons return evosearch's timings, then the other side's.
def against_training(function, env, overrides):
    return (
        ours("training", overrides=overrides, seconds=SECONDS),
        peer(function, env=env, seconds=SECONDS),
    )


def at_default_sizes(function, env, *overrides):
    """Our defaults, against a peer that is given the same population and network."""
    population, hidden = ours("sizes", overrides=overrides)
    network = {"hidden": hidden} if function == "envpool_training" else {}
    return (
        ours("training", overrides=overrides, seconds=SECONDS, like_the_peers=False),
        peer(function, env=env, seconds=SECONDS, population=population, **network),
    )


def against_gymnax(name):
    with TemporaryDirectory() as folder:
        shared = {"seconds": SECONDS / 2, "policies": f"{folder}/policies.npz"}
        return (
            ours("rollouts", overrides=[f"env={name}"], **shared),
            peer("gymnax_rollouts", env=CLASSIC[name], **shared),
        )


def against_bare_env(*overrides):
    return ours("training", overrides=overrides, workers=1), ours("bare_env", overrides=overrides)


def against_ppo():
    def middle(side, function, seeds, **kwargs):
        timings = [side(function, score=250, seed=seed, **kwargs)[0] for seed in range(seeds)]
        cpu, wall = median(t.cpu for t in timings), median(t.wall for t in timings)
        return [replace(timings[0], cpu=cpu, wall=wall)]

    return (
        middle(ours, "time_to_score", 10, overrides=[LANDER]),
        middle(peer, "ppo_to_score", 3, env=LANDER_ID, most_steps=2_000_000),
    )


def two_workers_run(*overrides):
    return [ours("training", overrides=overrides, seconds=SECONDS, workers=n) for n in (2, 1)]


def two_independent_runs():
    """What this machine gives two processes that share nothing: no other row can do better."""
    alone = partial(ours, "training", overrides=[LANDER], seconds=5 * SECONDS, workers=1)
    with ThreadPoolExecutor(2) as threads:
        (first,), (second,) = threads.map(lambda _: alone(), range(2))
    wall = (first.wall + second.wall) / 2
    return [Timing(first.cpu + second.cpu, wall, first.work + second.work)], alone()


def two_workers_search(*overrides):
    # Random sampling, so that both sides train the very same trials.
    fixed = ["search.sampler=random"]
    return [ours("search", overrides=[*overrides, *fixed, f"workers={n}"]) for n in (2, 1)]


def against_gymnasium(*overrides):
    options = {"workers": 1, "like_the_peers": False}
    return [
        ours("training", overrides=[*overrides, *backend], **options)
        for backend in (["backend=compiled", "budget.steps=500000"], IN_GYMNASIUM)
    ]


def comparisons():
    """name: (the other side, the target, the measurement)"""
    in_envpool = partial(at_default_sizes, "envpool_training")
    rows = {"envpool-lunar_lander": ("envpool", "200x CPU", partial(in_envpool, LANDER_ID, LANDER))}
    for name, env in WALKERS.items():
        for hidden, target in ("16", "50x CPU"), ("40,40", "35x CPU"):
            overrides = f"env={name}", f"policy.hidden=[{hidden}]", "budget.steps=10000000"
            measure = partial(in_envpool, env, *overrides)
            rows[f"envpool-{name}-{hidden.replace(',', 'x')}"] = "envpool", target, measure
    for name in CLASSIC:
        rows[f"gymnax-{name}"] = "gymnax", "3x CPU", partial(against_gymnax, name)
    for name, env, steps in ("lunar_lander", LANDER_ID, 100_000), ("trivial", TRIVIAL, 500_000):
        overrides = [f"env.id={env}", "backend=gymnasium", f"budget.steps={steps}"]
        measure = partial(against_training, "evotorch_training", env, overrides)
        rows[f"evotorch-{name}"] = "EvoTorch", "2x CPU", measure
    for name, env in CLASSIC.items():
        measure = partial(at_default_sizes, "evosax_training", env, f"env={name}")
        rows[f"evosax-{name}"] = "evosax + gymnax", "6x CPU", measure
    for name in "lunar_lander", "bipedal_walker", "hopper":
        measure = partial(against_bare_env, f"env={name}", *IN_GYMNASIUM, "budget.steps=50000")
        rows[f"bare-{name}"] = "the bare env", "0.85x CPU", measure
    for name, measure in {
        "independent": two_independent_runs,
        "run-compiled": partial(two_workers_run, LANDER),
        "run-compiled-repeats": partial(two_workers_run, LANDER, "repeats=6"),
        "run-gymnasium-short": partial(two_workers_run, LANDER, *IN_GYMNASIUM),
        "run-gymnasium": partial(two_workers_run, LANDER, *LONG_IN_GYMNASIUM),
        "search-compiled-short": partial(two_workers_search, *SHORT_SEARCH, "search.trials=16"),
        "search-compiled": partial(two_workers_search, LANDER),
        "search-gymnasium": partial(
            two_workers_search, *SHORT_SEARCH, "search.trials=8", *IN_GYMNASIUM
        ),
    }.items():
        rows[f"workers-{name}"] = "one worker", "1.8x wall", measure
    for name, policy in {
        "linear": "policy=linear",
        "64x64": "policy.hidden=[64,64]",
        "256x256": "policy.hidden=[256,256]",
    }.items():
        for env in "cartpole", "lunar_lander":
            measure = partial(against_gymnasium, f"env={env}", policy)
            rows[f"network-{name}-{env}"] = "backend=gymnasium", "1x CPU", measure
    rows["ppo-lunar_lander"] = "PPO, to a held-out 250", "200x CPU", against_ppo
    return rows


# Figures return their text.
def start_up(*arguments, cold=False):
    """The second of two runs of a command in one store; or the first, with nothing compiled."""
    program = [sys.executable, "-m", "evosearch"]
    with TemporaryDirectory() as folder:
        if not cold:
            run([*program, *TINY], folder)
        watch = Stopwatch()
        run([*program, *arguments], folder, **({"EVOSEARCH_CACHE": f"{folder}/c"} if cold else {}))
        return duration(watch.elapsed())


def bookkeeping():
    overrides = [*TINY, "search.final_repeats=5", "repeats=1", "workers=1"]
    few, many = (ours("search", overrides=[*overrides, f"search.trials={n}"])[0] for n in (10, 50))
    return f"{duration((many.cpu - few.cpu) / 40)} of CPU a trial"


def share_in_rollouts():
    return f"{ours('share_in_rollouts', overrides=[LANDER])[0]:.1%}"


def shape(*overrides):
    timing, peak = ours("shape", overrides=overrides, seconds=SECONDS / 2)
    return f"{duration(timing.cpu / timing.work)} of CPU a step, {peak / 1e6:.0f} MB"


def python_api():
    (timing,) = ours("python_api", overrides=[*TINY, "workers=1"], seconds=SECONDS)
    return f"{duration(timing.wall / timing.work)} a tiny run"


def figures():
    """name: (the target, the measurement)"""
    tiny = *TINY, "seed=1"
    rows = {
        "start-help": ("0.5 s", partial(start_up, "--help")),
        "start-list": ("3 s", partial(start_up, "list")),
        "start-warm": ("6 s", partial(start_up, *tiny)),
        "start-cold": ("25 s", partial(start_up, *tiny, cold=True)),
        "start-cold-lunar_lander": ("12 s", partial(start_up, *tiny[1:], LANDER, cold=True)),
        "search-bookkeeping": ("0.15 s", bookkeeping),
        "search-share-in-rollouts": ("85%", share_in_rollouts),
        "python-api": ("", python_api),
    }
    shapes = {
        "usual": [],
        "usual-full-budget": [FULL],
        "population-16": ["nes.population_size=16", "de.population_size=16"],
        "population-16384": ["nes.population_size=16384", "switchover=0", FULL],
        "population-16384-64x64": [*LARGEST, "switchover=0"],
        "population-16384-64x64-de": [*LARGEST, "switchover=1"],
        "ten-times-budget": ["budget.steps=100000000"],
        "ten-times-population": ["nes.population_size=960", "de.population_size=320", FULL],
        "ten-times-repeats": ["repeats=10", FULL],
        "continuous": ["env=lunar_lander_continuous"],
        "wind": ["+env.kwargs.enable_wind=true"],
        "256x256": ["policy.hidden=[256,256]", "budget.steps=200000"],
        "gru": ["policy=gru", *IN_GYMNASIUM],
        "own-task": ["env.factory=order_routing:make_task"],
    }
    for group, switchover in ("de", 1), ("nes", 0):
        for file in sorted((HERE.parent / "conf" / group).glob("*.yaml")):
            shapes[f"{group}-{file.stem}"] = [f"{group}={file.stem}", f"switchover={switchover}"]
    for name, overrides in shapes.items():
        rows[f"shape-{name}"] = "", partial(shape, "budget.steps=2000000", *overrides)
    return rows


def duration(seconds):
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if abs(seconds) >= size:
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def comparison_cells(rounds, other, target, measure):
    """Each side counts at its best, in CPU time and in wall time separately."""
    sides = [[*chain(*side)] for side in zip(*(measure() for _ in range(rounds)), strict=True)]
    cpu = [min(timing.cpu / timing.work for timing in side) for side in sides]
    wall = [min(timing.wall / timing.work for timing in side) for side in sides]
    ratios = f"{cpu[1] / cpu[0]:.2f}x", f"{wall[1] / wall[0]:.2f}x"
    set_up = " / ".join(f"{side[0].setup:.1f} s" for side in sides)
    return other, *map(duration, cpu), *ratios, target, set_up


def print_table(header, rows, cells):
    """Prints each row as it is measured, and returns the number that failed."""
    failures = 0
    if rows:
        print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for name, row in rows.items():
        try:
            print(f"| {' | '.join([name, *cells(*row)])} |", flush=True)
        except RuntimeError as error:
            print(f"{name} failed:\n{error}", file=sys.stderr)
            failures += 1
    return failures


def main():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("rows", nargs="*", help="the starts of row names, such as gymnax; or globs")
    parser.add_argument("--list", action="store_true", help="name the rows, and time nothing")
    parser.add_argument("--ppo", action="store_true", help="add PPO's row: about half an hour")
    parser.add_argument(
        "--rounds", type=int, default=1, help="alternate the sides this often, on a noisy machine"
    )
    options = parser.parse_args()
    tables = comparisons(), figures()
    for start in options.rows:
        if not any(fnmatch(name, f"{start}*") for table in tables for name in table):
            parser.error(f"no row starts with {start}; --list names them")

    def is_wanted(name):
        named = any(fnmatch(name, f"{start}*") for start in options.rows)
        return named or (options.ppo if name.startswith("ppo") else not options.rows)

    ratios, absolutes = ({k: row for k, row in table.items() if is_wanted(k)} for table in tables)
    if options.list:
        print(*ratios, *absolutes, sep="\n")
        return 0
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    header = "Row", "Against", "Our CPU a step", "Theirs", "CPU", "Wall", "Target", "Set-up"
    failures = print_table(header, ratios, partial(comparison_cells, options.rounds))
    return failures + print_table(
        ("Row", "Measured", "Target"), absolutes, lambda target, measure: (measure(), target)
    )


if __name__ == "__main__":
    sys.exit(main())
