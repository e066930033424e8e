"""The tables and the figure of docs/tuners.md, from the results that run.py has gathered.

Scores are put on one scale: 0 is the median random setting, and 1 the best that any tuner found.
"""

import json

import matplotlib.pyplot as plt
import numpy as np
from problems import PROBLEMS
from tuners import OURS

from evosearch.core.intervals import mean_interval


def load(folder, names, tuners, marks):
    """The returns by tuner and mark, each (problems, searches); and the scales."""
    returns = {}
    for tuner in tuners:
        files = [json.loads((folder / f"{name} {tuner}.json").read_text()) for name in names]
        for mark in marks:
            scores = [[row["score"] for row in rows if row["mark"] == mark] for rows in files]
            returns[tuner, mark] = np.array(scores)
    return returns, [json.loads((folder / f"{name}.scale").read_text()) for name in names]


def shown(scores, sign=""):
    """Searches of one seed share their held-out seeds, so each seed gives one sample."""
    interval = mean_interval(np.atleast_2d(scores).mean(axis=0))
    return f"{interval.mean:{sign}.2f} ({interval.low:{sign}.2f} to {interval.high:{sign}.2f})"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n")


def summarise(folder, names, tuners, marks):
    returns, scales = load(folder, names, tuners, marks)
    zero, one = (np.array([[scale[key]] for scale in scales]) for key in ("random", "best"))
    quality = {key: (scores - zero) / (one - zero) for key, scores in returns.items()}
    start, (*_, half, full) = np.array([scale["start"] for scale in scales]), marks
    is_held_out = np.array([PROBLEMS[name].is_held_out for name in names])
    groups = {"All problems": np.ones_like(is_held_out), "The problems kept aside": is_held_out}

    figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    for panel, (title, chosen) in zip(panels, groups.items(), strict=True):
        print(title, end="\n\n")
        table(
            ["Tuner", "Its winners", "Ours minus its, equal steps", "Ours on half the steps"],
            [
                [
                    tuner,
                    shown(theirs := quality[tuner, full][chosen]),
                    *(shown(quality[OURS, mark][chosen] - theirs, "+") for mark in (full, half)),
                ]
                for tuner in tuners
            ],
        )
        for tuner in tuners:
            points = [mean_interval(quality[tuner, mark][chosen].mean(axis=0)) for mark in marks]
            means, lows, highs = np.array([(p.mean, p.low, p.high) for p in points]).T
            (line,) = panel.plot(marks, means, "o-", label=tuner, lw=3 if tuner == OURS else 1.3)
            panel.fill_between(marks, lows, highs, color=line.get_color(), alpha=0.1, lw=0)
        level = ((start - zero) / (one - zero))[chosen].mean()
        panel.axhline(level, color="grey", linestyle=":", label="starting settings")
        panel.set(title=title, xscale="log", xlabel="Env steps spent, in full trainings")
        panel.set_xticks(marks, map(str, marks))
        panel.minorticks_off()
    panels[0].set_ylabel("The winner's quality")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(folder / "tuners.png", dpi=110)

    table(
        ["Problem", "Random setting", "Best found", "Start", *tuners, "Ours minus the start"],
        [
            [
                name,
                *(f"{x:.1f}" for x in (zero[row, 0], one[row, 0], start[row].mean())),
                *(f"{returns[tuner, full][row].mean():.1f}" for tuner in tuners),
                shown(returns[OURS, full][row] - start[row], "+"),
            ]
            for row, name in enumerate(names)
        ],
    )
