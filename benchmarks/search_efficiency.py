"""The default search against random search without pruning, for the same env steps.

python benchmarks/search_efficiency.py [--repeats 5] [--trials 30] [TASK=STEPS ...]

Budgets are tight, so that the defaults are far from the ceiling. Random search runs `--trials`
trials. The default search gets the steps that those took, and separately half of them. Every
search then selects and tests its winner in the same way; those steps are listed apart.
"""

import argparse
import contextlib
import io
import tempfile
from collections import defaultdict
from statistics import fmean
from unittest.mock import patch

from evosearch.config.compose import Recipe
from evosearch.core.intervals import mean_interval, paired_difference
from evosearch.execution.bookkeeper import Bookkeeper
from evosearch.sweeps import driver
from evosearch.sweeps.search import run_search
from evosearch.sweeps.trial_queue import TrialQueue

TASKS = ("lunar_lander=800000", "lunar_lander=2000000", "pendulum=1000000", "pendulum=5000000")
COMMON = ("search=hybrid", "test.episodes=10", "validation.episodes=16")
RANDOM, EQUAL, HALF = "random, no pruning", "default, equal steps", "default, half the steps"


def search(overrides, steps=float("inf")):
    """Starts no trial once `steps` are spent. The same command goes on from there."""
    end, jobs, spent = Bookkeeper.end, TrialQueue.jobs, []

    def count(bookkeeper, active, state, result=None, *arguments, **keywords):
        end(bookkeeper, active, state, result, *arguments, **keywords)
        spent.append(result.env_steps if result else 0)

    with (
        patch.object(Bookkeeper, "end", count),
        patch.object(TrialQueue, "jobs", lambda queue, _: jobs(queue, lambda: sum(spent) < steps)),
        patch.object(driver, "publish"),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        return run_search(Recipe((*COMMON, *overrides)))


def tuning_steps(study):
    return sum(trial.run.metrics.get("env_steps", 0) for trial in study.trials)


def summarise(study):
    selection = study.selections[-1]
    retrained = {
        run.run_id: run for run in (*selection.finalists, selection.winner, selection.baseline)
    }
    return {
        "winner": selection.winner.metrics["test/return"],
        "defaults": selection.baseline.metrics["test/return"],
        "trials": len(study.trials),
        "tuning": tuning_steps(study),
        "selection": sum(run.metrics["env_steps"] for run in retrained.values()),
    }


def compare(task, budget, repeats, trials):
    rows = defaultdict(list)
    for seed in range(repeats):
        base = (f"env={task}", f"budget.steps={budget}", f"seed={seed}")
        random = search(
            (*base, "search.sampler=random", "search.pruner=none", f"search.trials={trials}")
        )
        default = (*base, f"search.trials={10 * trials}")
        half = search(default, tuning_steps(random) / 2)
        equal = search(default, tuning_steps(random) - tuning_steps(half))
        for name, study in ((RANDOM, random), (EQUAL, equal), (HALF, half)):
            rows[name].append(summarise(study))

    defaults = fmean(row["defaults"] for results in rows.values() for row in results)
    print(f"\n{task}, budget.steps={budget}, {repeats} searches each. Defaults: {defaults:.1f}\n")
    print("| Search | Trials | Tuning steps | Selection steps | Winner | Against random |")
    print("|---|---|---|---|---|---|")
    for name, results in rows.items():
        winners = [row["winner"] for row in results]
        gap = paired_difference(winners, [row["winner"] for row in rows[RANDOM]])
        cells = [
            name,
            f"{fmean(row['trials'] for row in results):.0f}",
            *(f"{fmean(r[key] for r in results) / 1e6:.1f}M" for key in ("tuning", "selection")),
            span(mean_interval(winners)),
            "" if name == RANDOM else span(gap),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def span(interval):
    return f"{interval.mean:.1f} ({interval.low:.1f} to {interval.high:.1f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--trials", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for task in options.tasks:
            compare(*task.split("="), options.repeats, options.trials)
