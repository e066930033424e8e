"""Figures of trainings: learning curves, the gap to held-out scores, and scores by seed."""

import math
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evosearch.core.intervals import mean_interval
from evosearch.reporting import plotting
from evosearch.reporting.verdict import is_bounded
from evosearch.results.training import Measure, Repeat, Result, mean_series

_MOST_POINTS = 300


def switchover_steps(result: Result) -> float | None:
    """Where DE handed over to NES, on average; None when one of them ran alone."""
    steps = [
        before.steps
        for repeat in result.repeats
        for before, after in pairwise(repeat.curve)
        if before.phase != after.phase
    ]
    return fmean(steps) if steps else None


def kept_at(repeat: Repeat) -> int:
    """The step at which the training found the policy that it kept; 0 if that was its start."""
    steps, values = repeat.series("validation_return")
    matches = (
        s for s, v in zip(steps, values, strict=True) if math.isclose(v, repeat.validation_return)
    )
    return int(max(matches, default=0))  # A tie goes to the later policy.


def learning_curves(results: Mapping[str, Result]) -> Figure:
    figure, axes = plotting.new_figure()
    _plot_curves(axes, results)
    return figure


def learning_curves_by_task(tasks: Mapping[str, Mapping[str, Result]]) -> Figure:
    """A panel for each task, since their returns share no scale."""
    figure = Figure(figsize=(5.2, 3.4 * len(tasks)), layout="constrained")
    panels = figure.subfigures(len(tasks), squeeze=False).flat
    for panel, (title, results) in zip(panels, tasks.items(), strict=True):
        _plot_curves(panel.add_subplot(title=title), results)
    return figure


def _plot_curves(axes: Axes, results: Mapping[str, Result]) -> None:
    colours = plotting.distinct_colours(len(results))
    for (label, result), colour in zip(results.items(), colours, strict=True):
        for repeat in result.repeats:
            measured = repeat.series("validation_return")
            axes.plot(*measured, ".-", color=colour, alpha=0.3, lw=0.8, mew=0)
        _plot_mean(axes, result, "validation_return", label, colour)
    for result, colour in zip(results.values(), colours, strict=True):
        _mark_switchover(axes, result, colour)
    plotting.steps_axis(axes)
    axes.set_ylabel("validation return")
    plotting.legend_above(axes.figure, columns=2 if max(map(len, results)) < 22 else 1)


def held_out_gap(result: Result) -> Figure:
    """A panel for each env, since their returns share no scale."""
    envs = result.settings.envs.values()
    names = [env.name for env in envs][: 3 if result.test_returns else 2]
    figure, panels = plotting.new_panels(list(dict.fromkeys(names)))
    trained, validated = panels[names[0]], panels[names[1]]
    _plot_mean(trained, result, "train_best", "train: best", plotting.PINK, width=1)
    _plot_mean(trained, result, "train_mean", "train: mean", plotting.GREY, width=1)
    _plot_mean(validated, result, "validation_return", "validation", plotting.BLUE)
    if result.test_returns:
        steps, tested = [kept_at(repeat) for repeat in result.repeats], panels[names[2]]
        tested.plot(steps, result.test_returns, "D", color=plotting.INK, ms=4, label="test")
    for axes in panels.values():
        _mark_switchover(axes, result, plotting.INK)
        plotting.steps_axis(axes)
        axes.set_ylabel("return")
        axes.label_outer()
    plotting.legend_above(figure)
    return figure


def scores_by_seed(results: Mapping[str, Result], noise: float | None = None) -> Figure:
    """A dot for each training's test return, beside their mean and its 95% interval."""
    figure, axes = plotting.new_figure(height=1.3 + 0.6 * len(results))
    colours = plotting.distinct_colours(len(results))
    for row, (result, colour) in enumerate(zip(results.values(), colours, strict=True)):
        scores = result.test_returns
        interval = mean_interval(scores, noise)
        axes.plot(scores, [row + 0.14] * len(scores), "o", color=colour, alpha=0.45, mew=0)
        axes.plot(interval.mean, row - 0.1, "D", color=colour)
        if is_bounded(interval):
            axes.plot([interval.low, interval.high], [row - 0.1] * 2, "|-", color=colour, ms=7)
    if (threshold := next(iter(results.values())).settings.env.threshold) is not None:
        axes.axvline(threshold, color=plotting.INK, lw=1, ls=":", label="env.threshold")
        plotting.legend_above(figure)
    axes.set_yticks(range(len(results)), list(results))
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.grid(False, axis="y")
    axes.set_xlabel("test return")
    return figure


def write_figures(result: Result, folder: Path, noise: float | None = None) -> None:
    """Each figure as PDF and SVG, about one column of a paper wide."""
    with plotting.styled():
        figures = {
            "learning_curve": learning_curves({"mean over seeds": result}),
            "held_out_gap": held_out_gap(result),
        }
        if result.test_returns:
            figures["test_returns"] = scores_by_seed({result.settings.env.name: result}, noise)
        plotting.save_all(figures, folder)


def _plot_mean(
    axes: Axes, result: Result, measure: Measure, label: str, colour: str, width: float = 1.8
) -> None:
    steps, values = mean_series((r.series(measure) for r in result.repeats), _MOST_POINTS)
    marker = "o" if steps.size == 1 else ""
    axes.plot(steps, values, marker=marker, color=colour, lw=width, label=label)


def _mark_switchover(axes: Axes, result: Result, colour: str) -> None:
    if (steps := switchover_steps(result)) is not None:
        axes.axvline(steps, color=colour, lw=1, ls="--")
        axes.plot([], [], color=plotting.INK, lw=1, ls="--", label="switchover to NES")
