"""Figures of a search. They need only the trial records, so a long study draws quickly."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator

from evosearch.reporting import plotting, text
from evosearch.reporting.listing import searched_keys, shown_params
from evosearch.reporting.verdict import is_winner
from evosearch.results.records import StudyRecord, TrialRecord

UNUSED = "unused"
_CHOICE_SPACING = 0.24
_SCORE = "tuning score"


@dataclass(frozen=True)
class Scale:
    """Lays one key's values along an axis.

    A range runs from 0 to 1. Whatever does not fit on it stands to its right: choices, `auto`,
    zero on a log scale, and trials in which the key was unused.
    """

    positions: list[float]
    ticks: dict[float, str]


def scale(sweep: str, values: Sequence[Any]) -> Scale:
    is_range, is_log = re.search(r"\b(interval|range)\(", sweep), _is_log(sweep)

    def on_range(value: Any) -> bool:
        return bool(is_range) and _is_number(value) and (value > 0 or not is_log)

    numbers = [value for value in values if on_range(value)]
    ticks: dict[float, str] = {}
    if numbers:
        place, ticks = _range(min(numbers), max(numbers), is_log)
    others = sorted((value for value in values if not on_range(value)), key=_choice_order)
    start = 1 + _CHOICE_SPACING if numbers else 0
    labels = dict.fromkeys(map(text.exact, others))
    slots = {label: start + i * _CHOICE_SPACING for i, label in enumerate(labels)}
    return Scale(
        [place(value) if on_range(value) else slots[text.exact(value)] for value in values],
        ticks | {position: label for label, position in slots.items()},
    )


def scored_trials(study: StudyRecord) -> list[TrialRecord]:
    return [t for t in study.trials if t.state in ("complete", "pruned") and t.score is not None]


def history(study: StudyRecord) -> Figure:
    figure, axes = plotting.new_figure()
    trials = sorted(scored_trials(study), key=lambda trial: trial.number)
    _plot_trials(axes, study, trials, [trial.number for trial in trials])
    complete = {t.number: t.score for t in trials if t.state == "complete" and t.score is not None}
    if complete:
        best = list(accumulate(complete.values(), max))
        numbers = [*complete, trials[-1].number]
        axes.step(numbers, [*best, best[-1]], where="post", color=plotting.BLUE, lw=1, zorder=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="trial", ylabel=_SCORE)
    plotting.legend_above(figure)
    return figure


def importances(shares: Mapping[str, float]) -> Figure:
    figure, axes = plotting.new_figure()
    keys = sorted(shares, key=lambda key: -shares[key])
    bars = axes.barh(keys, [shares[key] for key in keys], height=0.55, color=plotting.BLUE)
    axes.bar_label(bars, fmt="{:.0%}", padding=4)
    axes.set(xticks=[], ylim=(max(len(keys), 4) - 0.5, -0.5))
    axes.margins(x=0.15)
    axes.grid(False)
    axes.spines["bottom"].set_visible(False)
    return figure


def effects(study: StudyRecord) -> Figure:
    keys, trials = searched_keys(study), scored_trials(study)
    params = [shown_params(study, trial) for trial in trials]
    columns = 2 if len(keys) <= 4 else 3
    rows = math.ceil(len(keys) / columns)
    figure = Figure(figsize=(10.6, 0.3 + 2.5 * rows), layout=ConstrainedLayoutEngine(hspace=0.1))
    for index, key in enumerate(keys):
        axes = figure.add_subplot(rows, columns, index + 1)
        sweep = str(study.search.space.get(key, ""))
        layout = scale(sweep, [values.get(key, UNUSED) for values in params])
        _plot_trials(axes, study, trials, layout.positions)
        axes.set_xticks(list(layout.ticks), list(layout.ticks.values()))
        if sum(map(len, layout.ticks.values())) > 110 / columns:
            axes.tick_params("x", rotation=30)
        axes.margins(x=0.07, y=0.08)
        axes.set_xlabel(f"{key} (log scale)" if _is_log(sweep) else key)
        if index % columns == 0:
            axes.set_ylabel(_SCORE)
    plotting.legend_above(figure)
    return figure


def pareto_front(study: StudyRecord) -> Figure:
    figure, axes = plotting.new_figure()
    steps = {
        t.number: t.steps_to_threshold for t in study.trials if t.steps_to_threshold is not None
    }
    trials = [trial for trial in scored_trials(study) if trial.number in steps]
    _plot_trials(axes, study, trials, [steps[trial.number] for trial in trials])
    front = sorted((steps[trial.number], trial.score or 0) for trial in trials if trial.on_front)
    if front:
        axes.plot(
            *zip(*front, strict=True), "o-", drawstyle="steps-post", color=plotting.RED,
            mfc="none", ms=9, lw=1, label="front",
        )  # fmt: skip
    plotting.steps_axis(axes, "env steps to the reward threshold")
    axes.set_ylabel(_SCORE)
    plotting.legend_above(figure, columns=5)
    return figure


def _plot_trials(
    axes: Axes, study: StudyRecord, trials: Sequence[TrialRecord], positions: Sequence[float]
) -> None:
    def kind(trial: TrialRecord) -> str:
        if is_winner(study, trial):
            return "winner"
        return "reference" if trial.reference else trial.state

    marks: dict[str, dict[str, Any]] = {
        "pruned": {"marker": "o", "color": plotting.GREY, "mfc": "none"},
        "complete": {"marker": "o", "color": plotting.BLUE, "alpha": 0.7, "mew": 0, "ms": 5.5},
        "reference": {"marker": "s", "color": plotting.ORANGE, "mew": 0, "ms": 6},
        "winner": {"marker": "*", "color": plotting.GREEN, "mec": "white", "mew": 0.5, "ms": 14},
    }
    for name, mark in marks.items():
        points = [(x, t.score) for x, t in zip(positions, trials, strict=True) if kind(t) == name]
        if points:
            axes.plot(*zip(*points, strict=True), ls="", label=name, **mark)


def _range(
    low: float, high: float, is_log: bool
) -> tuple[Callable[[float], float], dict[float, str]]:
    if low == high:
        return lambda _: 0.5, {0.5: text.setting(low)}
    warp: Callable[[float], float] = math.log if is_log else float

    def place(value: float) -> float:
        return (warp(value) - warp(low)) / (warp(high) - warp(low))

    locator: LogLocator | MaxNLocator = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10])
    if is_log and high > 10 * low:
        locator = LogLocator(subs=(1,) if high > 1000 * low else (1, 3), numticks=8)
    marks = [float(mark) for mark in locator.tick_values(low, high) if mark > 0 or not is_log]
    return place, {place(mark): f"{mark:g}" for mark in marks if -0.05 <= place(mark) <= 1.05}


def _is_log(sweep: str) -> bool:
    return re.match(r"\s*tag\(.*\blog\b", sweep) is not None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _choice_order(value: Any) -> tuple[bool, float, str]:
    return value == UNUSED, value if _is_number(value) else math.inf, text.exact(value)
