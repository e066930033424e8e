"""Runs the six reference experiments, and NES alone beside them, and draws their curves.

python benchmarks/reference_experiments.py [--seeds 10] [--figure docs/reference.png]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from evosearch.config.compose import compose
from evosearch.core.intervals import mean_interval, paired_difference
from evosearch.training import experiment

SEED = 7_001
RUNS = {
    "1 linear": ("experiment=reference_1",),
    "2 hidden, CR 0.7": ("experiment=reference_2",),
    "3 hidden, CR 0.05": ("experiment=reference_3",),
    "4 L2 decay": ("experiment=reference_4",),
    "5 hybrid": ("experiment=reference_5",),
    "NES alone, as 4": ("experiment=reference_4", "switchover=0"),
    "6 MountainCar": ("experiment=reference_6",),
    "NES alone, as 6": ("experiment=reference_6", "switchover=0"),
}
# Each question is answered by the difference between two of RUNS, given by their positions.
QUESTIONS = {
    "Does DE do worse with a hidden layer?": (1, 0),
    "Does a low crossover probability help?": (2, 1),
    "Does L2 decay help DE?": (3, 2),
    "Is NES alone better than DE?": (5, 3),
    "Is DE followed by NES better than DE alone?": (4, 3),
    "Is DE followed by NES better than NES alone?": (4, 5),
    "Does DE match NES on a sparse reward?": (6, 7),
}


def train(overrides, seeds):
    return experiment.run(
        compose(*overrides, f"seed={SEED}", f"repeats={seeds}", "workers=1")
    ).repeats


def show(interval):
    return f"{interval.mean:.0f} ({interval.low:.0f} to {interval.high:.0f})"


def training_returns(repeats):
    return [repeat.curve[-1].train_best for repeat in repeats]


def test_returns(repeats):
    return [repeat.test_return for repeat in repeats]


def draw(results, path):
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    panels = figure.subplots(2, 4, sharex=True).ravel()
    for panel, (name, repeats) in zip(panels, results.items(), strict=True):
        generations = [point.generation for point in repeats[0].curve]
        for key, label in ("train_best", "best in training"), ("validation_return", "held out"):
            curves = []
            for repeat in repeats:
                known = [(point.generation, getattr(point, key)) for point in repeat.curve]
                known = [pair for pair in known if pair[1] is not None]
                curves.append(np.interp(generations, *zip(*known, strict=True)))
            panel.plot(generations, np.mean(curves, axis=0), label=label)
            panel.fill_between(generations, *np.percentile(curves, [25, 75], axis=0), alpha=0.2)
        panel.set(title=name, ylim=(-205, -80) if "6" in name else (-300, 330))
    panels[0].legend(loc="lower right")
    figure.supxlabel("generation")
    figure.supylabel("return: mean and quartiles over seeds")
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--figure", default="reference.png")
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        trained = pool.map(train, RUNS.values(), [arguments.seeds] * len(RUNS))
        results = dict(zip(RUNS, trained, strict=True))

    print(
        "| Experiment | Generations | Steps | Training score, generation 20 "
        "| Training score, at the end | Test return (95% interval) |"
    )
    print("|---|---|---|---|---|---|")
    for name, repeats in results.items():
        early = fmean(repeat.curve[19].train_best for repeat in repeats)
        print(
            f"| {name} | {len(repeats[0].curve)} | {fmean(r.steps for r in repeats) / 1e6:.0f}M "
            f"| {early:.0f} | {fmean(training_returns(repeats)):.0f} "
            f"| {show(mean_interval(test_returns(repeats)))} |"
        )
    print("\n| Question | Paired difference | Training score | Test return |\n|---|---|---|---|")
    names = list(RUNS)
    for question, (a, b) in QUESTIONS.items():
        first, second = names[a], names[b]
        gaps = (
            show(paired_difference(scores(results[first]), scores(results[second])))
            for scores in (training_returns, test_returns)
        )
        print(f"| {question} | {first} minus {second} | {' | '.join(gaps)} |")
    draw(results, arguments.figure)


if __name__ == "__main__":
    main()
