"""Figures of a search. They need only the trial records, so a long study draws quickly."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from evosearch.reporting import plotting, text
from evosearch.reporting.trials import is_winner, ranking, shown_params
from evosearch.results.records import Effect, StudyRecord, TrialRecord

_SCORE = "tuning score"
_CHARACTERS_ACROSS = 44
_MOST_TICKS = 5
_MARKS: dict[str, dict[str, Any]] = {
    "pruned": {"marker": "o", "color": plotting.GREY, "mfc": "none"},
    "shorter trial": {"marker": "o", "color": plotting.BLUE, "mfc": "none", "alpha": 0.7},
    "trial": {"marker": "o", "color": plotting.BLUE, "alpha": 0.7, "mew": 0, "ms": 5.5},
    "defaults": {"marker": "s", "color": plotting.ORANGE, "mew": 0, "ms": 6},
    "winner": {"marker": "*", "color": plotting.GREEN, "mec": "white", "mew": 0.5, "ms": 14},
}

Placed = Sequence[tuple[float, TrialRecord]]
"""Trials, each with its position along the horizontal axis."""


def scored_trials(study: StudyRecord) -> list[TrialRecord]:
    return [t for t in ranking(study) if t.state in ("complete", "pruned") and t.score is not None]


def history(study: StudyRecord) -> Figure:
    figure, axes = plotting.new_figure()
    trials = sorted(scored_trials(study), key=lambda trial: trial.number)
    _plot_trials(axes, study, [(trial.number, trial) for trial in trials])
    if expected := [(t.number, t.expected) for t in trials if t.expected is not None]:
        axes.plot(*zip(*expected, strict=True), "_", color=plotting.INK, label="expected")
    axes.xaxis.set_major_locator(MaxNLocator(_MOST_TICKS, integer=True))
    axes.set_xlabel("trial")
    plotting.legend_above(figure)
    return figure


def effect(study: StudyRecord, found: Effect) -> Figure:
    """The trials in which the key was used. Only a clear effect also gets the model's curve and
    good values: the shape of any other is mostly noise."""
    figure, axes = plotting.new_figure(height=2.4)
    trials = scored_trials(study)
    used = [
        (params[found.key], trial)
        for params, trial in zip(shown_params(study, trials), trials, strict=True)
        if found.key in params
    ]
    if found.is_choice:
        placed = _plot_choice(axes, found, used)
    else:
        placed = _plot_range(axes, found, used, _is_log(str(study.search.space[found.key])))
    _plot_trials(axes, study, placed)
    # Every key gets the same vertical scale, so that their effects compare by eye.
    axes.update_datalim([(1, trial.score or 0) for trial in trials], updatex=False)
    axes.margins(x=0.07, y=0.08)
    return figure


def pareto_front(study: StudyRecord) -> Figure | None:
    """None if no trial reached the threshold."""
    placed = [
        (t.steps_to_threshold, t) for t in scored_trials(study) if t.steps_to_threshold is not None
    ]
    if not placed:
        return None
    figure, axes = plotting.new_figure()
    _plot_trials(axes, study, placed)
    if front := sorted((steps, trial.score or 0) for steps, trial in placed if trial.on_front):
        axes.plot(
            *zip(*front, strict=True), "o-", drawstyle="steps-post", color=plotting.RED,
            mfc="none", ms=9, lw=1, label="front",
        )  # fmt: skip
    plotting.steps_axis(axes, "env steps to the reward threshold")
    plotting.legend_above(figure)
    return figure


def _plot_choice(axes: Axes, found: Effect, used: Sequence[tuple[Any, TrialRecord]]) -> Placed:
    labels = list(dict.fromkeys(map(text.exact, [*found.values, *(value for value, _ in used)])))
    if found.is_clear:
        beside = np.arange(len(found.values)) + 0.2
        axes.errorbar(beside, found.means, found.margins, fmt="D", color=plotting.INK)
        for value in found.good:
            _shade_good(axes, *(labels.index(text.exact(value)) + side for side in (-0.4, 0.4)))
    is_crowded = (max(map(len, labels)) + 2) * len(labels) > _CHARACTERS_ACROSS
    short = [label if len(label) < 18 else f"{label[:7]}…{label[-8:]}" for label in labels]
    axes.set_xticks(range(len(labels)), short if is_crowded else labels, rotation=90 * is_crowded)
    axes.set_xlabel(found.key)
    return [(labels.index(text.exact(value)), trial) for value, trial in used]


def _plot_range(
    axes: Axes, found: Effect, used: Sequence[tuple[Any, TrialRecord]], is_log: bool
) -> Placed:
    """Values such as `auto`, and zero on a log scale, have no place on the axis."""
    placed = [(x, t) for x, t in used if type(x) in (int, float) and (x > 0 or not is_log)]
    if found.is_clear:
        means, margins = np.array(found.means), np.array(found.margins)
        band = means - margins, means + margins
        axes.fill_between(found.values, *band, color=plotting.GREY, alpha=0.25, lw=0)
        axes.plot(found.values, means, color=plotting.INK)
        _shade_good(axes, found.good[0], found.good[-1])
    positions = [*found.values, *(x for x, _ in placed)]
    ratio = max(positions) / min(positions) if is_log else 1
    axes.set_xscale("log" if is_log else "linear")
    if ratio > 10:
        steps = (1,) if ratio > 200 else (1, 3)
        axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=_MOST_TICKS + 1))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(_MOST_TICKS, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel(f"{found.key} (log scale)" if is_log else found.key)
    return placed


def _shade_good(axes: Axes, start: float, end: float) -> None:
    axes.axvspan(start, end, color=plotting.GREEN, alpha=0.13, lw=1, zorder=0)


def _plot_trials(axes: Axes, study: StudyRecord, placed: Placed) -> None:
    longest = max(trial.share for trial in study.trials)

    def kind(trial: TrialRecord) -> str:
        if is_winner(study, trial):
            return "winner"
        if trial.reference == "defaults":
            return "defaults"
        if trial.state == "pruned":
            return "pruned"
        return "shorter trial" if trial.share < longest else "trial"

    for name, mark in _MARKS.items():
        if points := [(x, trial.score) for x, trial in placed if kind(trial) == name]:
            axes.plot(*zip(*points, strict=True), ls="", label=name, **mark)
    axes.set_ylabel(_SCORE)


def _is_log(sweep: str) -> bool:
    return re.match(r"\s*tag\(.*\blog\b", sweep) is not None
