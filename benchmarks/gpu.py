"""Checks backend=cuda on this machine's GPU, and times it against its targets for an H100."""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from tempfile import TemporaryDirectory

from speed import CLASSIC, HERE, LANDER, PEERS, ask, ours

from evosearch.errors import UserError
from evosearch.rollout.backend import worker_count
from evosearch.rollout.cuda.device import find_device

LANDER_RATE, TIMES_GYMNAX, TIMES_CPU, MOST_SECONDS = 300e6, 2, 3, 480
TESTS = (
    "tests/dynamics/test_lunar_lander.py",
    "tests/dynamics/test_classic_control.py",
    "tests/dynamics/test_bipedal_walker.py",
    "tests/rollout/cuda",
)


@dataclass(frozen=True)
class Scale:
    episodes: tuple[int, int] = 4096, 65536
    seconds: float = 0.5
    training: tuple[str, ...] = ()
    search: tuple[str, ...] = ("search.trials=200",)
    walker: tuple[str, ...] = "nes.population_size=16384", "budget.steps=100000000"
    pytest: tuple[str, ...] = ("--numprocesses=4", "--dist=loadfile")


REHEARSAL = Scale(
    episodes=(4, 33),
    seconds=0,
    training=("budget.generations=2", "workers=1"),
    search=(
        "search.trials=2",
        *("search.final_repeats=5", "budget.steps=4000", "validation.episodes=2", "workers=1"),
        *("test.episodes=2", "de.population_size=6", "nes.population_size=6"),
    ),
    walker=("nes.population_size=8", "budget.generations=2", "validation.episodes=2"),
    pytest=("-k", "test_bits_do_not_depend or (test_a_policy_trained_here and discrete-wind)"),
)

on_gpu = partial(ask, sys.executable, "gpu_evosearch.py", "rollouts")
gymnax = partial(ask, PEERS / "bin" / "python", "gpu_peers.py", "fastest_rollouts")


def rate(timing):
    return timing.work / timing.wall


def millions(timing):
    return f"{rate(timing) / 1e6:,.1f}M steps/s"


def files_in(folder, counts):
    return {count: f"{folder}/{count}.npz" for count in counts}


# Each check yields rows: (what, the figure, its target, whether that is met).
def tests(scale):
    """Without Box2D the lander's are skipped, which is no pass."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *scale.pytest, *TESTS]
    variables = os.environ | {"EVOSEARCH_TEST_BACKEND": "cuda"}
    done = subprocess.run(command, cwd=HERE.parent, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout[-6000:] + done.stderr[-2000:])
    summary = done.stdout.rstrip().rpartition("\n")[2]
    yield "Fidelity and driver tests", summary, "all pass", bool(find_spec("Box2D"))


def lander(scale):
    count = scale.episodes[-1]
    with TemporaryDirectory() as folder:
        shared = {"seconds": scale.seconds, "files": files_in(folder, [count])}
        launches, calls = on_gpu(overrides=[LANDER, *scale.training], **shared)
    figure = f"{millions(calls)} with copies ({millions(launches)} without)"
    target = f"{LANDER_RATE / 1e6:.0f}M"
    yield f"LunarLander, {count:,} episodes", figure, target, rate(calls) >= LANDER_RATE


def classic(name, scale):
    """gymnax's weights stay on the GPU, so the ratio leaves out evosearch's copies too."""
    with TemporaryDirectory() as folder:
        shared = {"seconds": scale.seconds, "files": files_in(folder, scale.episodes)}
        own = on_gpu(overrides=[f"env={name}", *scale.training], **shared)
        theirs = gymnax(env=CLASSIC[name], **shared)
    for count, launches, calls, peer in zip(
        scale.episodes, own[::2], own[1::2], theirs, strict=True
    ):
        ratio = rate(launches) / rate(peer)
        figure = (
            f"{ratio:.1f}x gymnax: {millions(launches)} against {millions(peer)} "
            f"({millions(calls)} with copies)"
        )
        what = f"{CLASSIC[name]}, {count:,} episodes"
        yield what, figure, f"{TIMES_GYMNAX}x", ratio >= TIMES_GYMNAX


def search(scale):
    gpu, cpu = (
        ours("search", overrides=[LANDER, *scale.search, f"backend={backend}"])[0].wall
        for backend in ("cuda", "compiled")
    )
    figure = f"{cpu / gpu:.1f}x the CPU: {gpu:.0f} s against {cpu:.0f} s"
    yield f"LunarLander search, {scale.search[0]}", figure, f"{TIMES_CPU}x", cpu >= TIMES_CPU * gpu


def walker(scale):
    """A whole training, with a population that can fill a GPU."""
    overrides = "experiment=bipedal_walker_best", *scale.walker
    options = {"workers": worker_count("auto"), "like_the_peers": False}
    gpu, cpu = (
        ours("training", overrides=[*overrides, f"backend={backend}"], **options)[0]
        for backend in ("cuda", "compiled")
    )
    ratio = rate(gpu) / rate(cpu)
    figure = f"{ratio:.1f}x the CPU: {millions(gpu)} against {millions(cpu)}"
    yield f"BipedalWalker training, {scale.walker[0]}", figure, f"{TIMES_CPU}x", ratio >= TIMES_CPU


CHECKS = {
    "tests": tests,
    "lander": lander,
    **{name: partial(classic, name) for name in CLASSIC},
    "walker": walker,
    "search": search,
}


def report(what, figure, target, is_met):
    print(f"| {what} | {figure} | {target} | {'met' if is_met else 'MISSED'} |", flush=True)
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(CHECKS)}; by default, all")
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="run every step at a tiny size in Numba's simulator, where no speed means anything",
    )
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"no such check: {', '.join(sorted(unknown))}")
    os.environ["NUMBA_ENABLE_CUDASIM"] = str(int(options.rehearse))
    os.environ["JAX_PLATFORMS"] = "cpu" if options.rehearse else "cuda"  # It must not fall back.
    try:
        device = ", ".join(f"{key}: {value}" for key, value in find_device().describe().items())
    except UserError as error:
        sys.exit(str(error))

    print(f"{device}, cores: {worker_count('auto')}\n\n| Check | Measured | Target | |")
    print("|---|---|---|---|", flush=True)
    started, missed, broken = time.perf_counter(), False, False
    for name in options.checks or CHECKS:
        try:
            for row in CHECKS[name](REHEARSAL if options.rehearse else Scale()):
                missed |= not report(*row)
        except RuntimeError as error:  # The other checks still tell something.
            print(error, file=sys.stderr)
            broken = not report(name, "failed", "runs", False)
    seconds = time.perf_counter() - started
    missed |= not report("Time", f"{seconds:.0f} s", f"{MOST_SECONDS} s", seconds < MOST_SECONDS)
    sys.exit(broken or (missed and not options.rehearse))


if __name__ == "__main__":
    main()
