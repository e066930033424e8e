"""A grid's figures. A group has the same colour in all of them."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from evosearch.core.intervals import Interval, margins
from evosearch.reporting import plotting
from evosearch.reporting.grids.groups import Grid
from evosearch.reporting.grids.standings import LEVELS
from evosearch.reporting.verdict import is_bounded
from evosearch.results.training import mean_series

MOST_GROUPS, MOST_ENVS = 12, 24
_MOST_POINTS = 120
_PANEL = 2.6, 2.1
_CHARACTERS_PER_INCH = 15


def colours(grid: Grid) -> dict[str, str]:
    """Of the groups that are drawn: all of them, or those with the highest interquartile means."""
    top = set(list(dict.fromkeys([*grid.standings.ranking, *grid.groups]))[:MOST_GROUPS])
    drawn = [group for group in grid.groups if group in top]
    return dict(zip(drawn, plotting.distinct_colours(len(drawn)), strict=True))


def omissions(grid: Grid) -> list[str]:
    limits = {
        f"{MOST_GROUPS} of {len(grid.groups):,} groups with the highest IQM": len(grid.groups)
        > MOST_GROUPS,
        f"curves of the first {MOST_ENVS} of {len(grid.envs):,} envs": len(grid.envs) > MOST_ENVS,
    }
    return [f"The figures show only the {what}." for what, applies in limits.items() if applies]


def learning_curves(grid: Grid) -> Figure:
    """A panel for each env, since their returns share no scale."""
    envs = list(grid.envs)[:MOST_ENVS]
    rows = math.ceil(len(envs) / (3 if len(envs) < 7 else 4))
    columns = math.ceil(len(envs) / rows)
    size = (_PANEL[0] * columns, _PANEL[1] * rows) if len(envs) > 1 else plotting.PAPER
    figure, drawn = Figure(figsize=size, layout="constrained"), colours(grid)
    for index, env in enumerate(envs):
        axes = figure.add_subplot(rows, columns, index + 1)
        _plot_curves(axes, grid, env, drawn)
        axes.set_ylabel("" if index % columns else "validation return")
    return _with_legend(figure, drawn)


def curves_on(grid: Grid, env: str) -> Figure:
    """One panel with no legend, for a page that has its own."""
    figure, axes = plotting.new_figure()
    _plot_curves(axes, grid, env, colours(grid))
    axes.set_ylabel("validation return")
    return figure


def across_envs(grid: Grid) -> dict[str, Figure]:
    """By name. There are none unless two groups can be compared."""
    standings = grid.standings
    if not standings.groups:
        return {}
    drawn = {g: colour for g, colour in colours(grid).items() if g in standings.interquartile_means}
    means = [(g, standings.interquartile_means[g], colour) for g, colour in drawn.items()]
    chances = [
        (f"{group} over {other}", chance, drawn[group])
        for (group, other), chance in standings.improvements.items()
        if group in drawn and other in drawn
    ]
    return {
        "interquartile_means": _bars(means, "interquartile mean of the scaled test returns"),
        "performance_profiles": _profiles(grid, drawn),
        "probability_of_improvement": _bars(chances, "probability of improvement", even=0.5),
    }


def write_figures(grid: Grid, folder: Path) -> None:
    with plotting.styled():
        plotting.save_all({"learning_curves": learning_curves(grid), **across_envs(grid)}, folder)


def _plot_curves(axes: Axes, grid: Grid, env: str, drawn: Mapping[str, str]) -> None:
    for group, colour in drawn.items():
        curves = [r.series("validation_return") for r in grid.trainings.get((env, group), ())]
        steps, mean = mean_series(curves, _MOST_POINTS)
        axes.plot(steps, mean, marker="o" if steps.size == 1 else "", color=colour, lw=1.5)
        each = [np.interp(steps, *curve) for curve in curves if curve[0].size]
        if len(each) > 1:
            margin = margins(np.array(each))
            axes.fill_between(
                steps, mean - margin, mean + margin, color=colour, alpha=_haze(drawn), lw=0
            )
    axes.set_title(textwrap.fill(env, 36), loc="left", fontsize="medium")
    plotting.steps_axis(axes)


def _haze(drawn: Mapping[str, str]) -> float:
    """The opacity of a band. Many of them, one over another, would hide the lines."""
    return min(0.15, 0.5 / len(drawn))


def _profiles(grid: Grid, drawn: Mapping[str, str]) -> Figure:
    figure, axes = plotting.new_figure()
    for group, colour in drawn.items():
        shares = grid.standings.profile(group)
        # The last level is left out: no score is above the highest.
        levels, (mean, low, high) = (
            LEVELS[:-1],
            np.array([(s.mean, s.low, s.high) for s in shares[:-1]]).T,
        )
        axes.plot(levels, mean, color=colour, lw=1.5)
        axes.fill_between(levels, low, high, color=colour, alpha=_haze(drawn), lw=0)
    axes.set(xlim=(0, 1), ylim=(-0.02, 1.02))
    axes.set(xlabel="scaled test return", ylabel="share of trainings above it")
    return _with_legend(figure, drawn)


def _bars(
    bars: Sequence[tuple[str, Interval, str]], title: str, even: float | None = None
) -> Figure:
    """Each label stands above its bar, where a long one takes no room from the axis."""
    width = int(mpl.rcParams["figure.figsize"][0] * _CHARACTERS_PER_INCH)
    labels = [textwrap.wrap(label, width) for label, _, _ in bars]
    depths = np.cumsum([len(lines) + 1.3 for lines in labels])
    figure, axes = plotting.new_figure(height=0.6 + 0.15 * (depths[-1] + 1))
    for lines, depth, (_, interval, colour) in zip(labels, depths, bars, strict=True):
        axes.text(0, depth - 0.55, "\n".join(lines), va="bottom", fontsize=8, color=plotting.INK)
        if is_bounded(interval):
            ends = [interval.low, interval.high]
            axes.plot(ends, [depth] * 2, color=colour, lw=6, alpha=0.4, solid_capstyle="butt")
        axes.plot(interval.mean, depth, "D", color=colour)
    if even is not None:
        axes.axvline(even, color=plotting.GREY, lw=1, ls=":", zorder=1)
    axes.set(xlim=(-0.02, 1.02), ylim=(depths[-1] + 1, 0), yticks=[], xlabel=title)
    axes.spines["left"].set_visible(False)
    return figure


def _with_legend(figure: Figure, drawn: Mapping[str, str]) -> Figure:
    """The figure grows by the legend's height, so that many groups do not squeeze the axes."""
    width, height = figure.get_size_inches()
    room = int((width - 0.5) * _CHARACTERS_PER_INCH)
    labels = [textwrap.fill(label, room) for label in drawn]
    columns = max(1, (room + 7) // (max(map(len, labels)) + 5))
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    handles = [Line2D([], [], color=colour, lw=2) for colour in drawn.values()]
    figure.legend(handles, labels, loc="outside upper left", ncols=columns)
    figure.set_size_inches(width, height + 0.18 * lines)
    return figure
