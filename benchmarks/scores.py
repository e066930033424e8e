"""The table of scores in docs/results.md: trainings on unused seeds, tested in Gymnasium.

python benchmarks/scores.py [TASK ...]
"""

import sys
from statistics import fmean

from evosearch.config.compose import compose
from evosearch.training import experiment

# These chose nothing. A task that is retuned after its score was seen needs a new one.
SEED = 20_270_102
NEW_SEEDS = {"mountain_car_continuous": 20_270_103, "pendulum": 20_270_103}

# task: (recipe, target, training seeds, test episodes for each)
TASKS = {
    "cartpole": ("env=cartpole", 500, 5, 200),
    "mountain_car": ("env=mountain_car", -99, 5, 1000),
    "mountain_car_continuous": ("experiment=mountain_car_continuous_best", 98, 5, 200),
    "acrobot": ("experiment=acrobot_best", -68, 5, 400),
    "pendulum": ("env=pendulum", -150, 5, 1000),
    "lunar_lander": ("env=lunar_lander", 280, 10, 200),
    "lunar_lander_continuous": ("env=lunar_lander_continuous", 282, 5, 200),
    "swimmer": ("env=swimmer", 350, 3, 34),
}


def main(tasks):
    print("| Recipe | Target | Mean | Worst seed | Seeds | Episodes | Steps | Seconds |")
    print("|---|---|---|---|---|---|---|---|")
    for task in tasks:
        recipe, target, seeds, episodes = TASKS[task]
        seed = NEW_SEEDS.get(task, SEED)
        settings = compose(recipe, f"seed={seed}", f"repeats={seeds}", f"test.episodes={episodes}")
        result = experiment.run(settings)
        missed = "" if result.test_return >= target else " (missed)"
        print(
            f"| `{recipe}` | {target} | {result.test_return:.1f}{missed} "
            f"| {min(result.test_returns):.1f} | {seeds} | {seeds * episodes:,} "
            f"| {result.env_steps / seeds / 1e6:.0f}M "
            f"| {fmean(repeat.seconds for repeat in result.repeats):.2g} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or TASKS)
