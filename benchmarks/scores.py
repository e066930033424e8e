"""The tables of scores in docs/results.md: trainings on held-out seeds, tested in Gymnasium.

python benchmarks/scores.py [presets] [budgets] [many] [flat] [swimmer] [mujoco]
                            [walker] [half] [best] [hardcore]
"""

import sys
import time
from statistics import median

from evosearch.config.compose import compose
from evosearch.core.intervals import mean_interval
from evosearch.training import experiment

SEED = 20_270_106  # It chose nothing. Retuning after these scores were seen takes a new one.
LAKE_SEED = 20_270_107
HALF_BUDGET_SEEDS = range(20_270_120, 20_270_125)
BEST_SEED, HARDCORE_SEEDS = 20_270_115, (20_270_112, 20_270_117)

# config: (training seeds, test episodes for each)
PRESETS = {
    "env=cartpole": (5, 200),
    "env=mountain_car": (5, 1000),
    "experiment=mountain_car_continuous_best": (5, 200),
    "experiment=acrobot_best": (5, 400),
    "env=pendulum": (5, 1000),
    "env=lunar_lander": (10, 200),
    "env=lunar_lander_continuous": (5, 200),
}
WALKER = {"env=bipedal_walker": (5, 100)}
BEST_WALKER = {"experiment=bipedal_walker_best": (3, 100)}
HARDCORE = "experiment=bipedal_walker_hardcore_best"
SWIMMER = {"env=swimmer": (3, 34)}
MUJOCO = dict.fromkeys(("experiment=hopper_best", "experiment=half_cheetah_best"), (3, 34))
TASKS = (
    *("cartpole", "acrobot", "mountain_car", "mountain_car_continuous", "pendulum"),
    *("lunar_lander", "lunar_lander_continuous"),
)
BUDGETS = {"100k": 100_000, "300k": 300_000, "1M": 1_000_000, "4M": 4_000_000}
LAKES = {"FrozenLake-v1": 200_000, "FrozenLake8x8-v1": 1_000_000}
UNSURE = (
    *(("pendulum", "1M"), ("pendulum", "4M"), ("lunar_lander", "300k"), ("lunar_lander", "1M")),
    ("lunar_lander_continuous", "1M"),
)
SEEDS = 16


def train(seeds, episodes, *overrides, seed=SEED, **options):
    held_out = f"seed={seed}", f"repeats={seeds}", f"test.episodes={episodes}"
    return experiment.run(compose(*overrides, *held_out), **options)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def configs(table, seed=SEED):
    for config, (seeds, episodes) in table.items():
        result = train(seeds, episodes, config, seed=seed)
        row(
            f"`{config}`",
            *(f"{result.test_return:.1f}", f"{min(result.test_returns):.1f}"),
            *(seeds, f"{seeds * episodes:,}", f"{result.env_steps / seeds / 1e6:.3g}M"),
        )


def alone(config, seed, *overrides, episodes=100):
    """One training on all cores, and its wall time up to the last generation."""
    times = [time.perf_counter()]
    result = train(
        1,
        episodes,
        config,
        *overrides,
        seed=seed,
        on_progress=lambda _: times.append(time.perf_counter()),
    )
    row(f"`{config}`", seed, f"{result.test_return:.1f}", f"{times[-1] - times[0]:.0f} s")


def with_interval(returns):
    score = mean_interval(returns)
    return f"{score.mean:.0f} ± {score.high - score.mean:.0f}"


def budgets():
    def cell(task, steps):
        return with_interval(train(SEEDS, 25, f"env={task}", f"budget.steps={steps}").test_returns)

    row("`env=`", *BUDGETS)
    for task in TASKS:
        row(f"`{task}`", *(cell(task, steps) for steps in BUDGETS.values()))


def flat():
    for lake, steps in LAKES.items():
        overrides = f"env.id={lake}", "+env.kwargs.is_slippery=false", f"budget.steps={steps}"
        solved = train(SEEDS, 1, *overrides, seed=LAKE_SEED).test_returns.count(1)
        row(lake, f"{steps:,}", f"{solved} of {SEEDS}")


def many_seeds():
    """Where a few seeds get stuck, the mean of 16 says little. These 128 include those 16."""
    for task, budget in UNSURE:
        returns = train(128, 10, f"env={task}", f"budget.steps={BUDGETS[budget]}").test_returns
        row(f"`{task}`", budget, with_interval(returns), f"{median(returns):.0f}")


TABLES = {
    "presets": lambda: configs(PRESETS),
    "budgets": budgets,
    "many": many_seeds,
    "flat": flat,
    "walker": lambda: configs(WALKER),
    "half": lambda: [alone(*WALKER, seed, "budget.steps=50000000") for seed in HALF_BUDGET_SEEDS],
    "best": lambda: (configs(BEST_WALKER, BEST_SEED), alone(*BEST_WALKER, BEST_SEED)),
    "hardcore": lambda: [alone(HARDCORE, seed, episodes=300) for seed in HARDCORE_SEEDS],
    "swimmer": lambda: configs(SWIMMER),
    "mujoco": lambda: configs(MUJOCO),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()
