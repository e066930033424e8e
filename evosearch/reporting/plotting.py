"""One look for every figure, drawn without pyplot and so without a display or global state."""

import io
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import product
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from evosearch.errors import UserError
from evosearch.reporting import text

# Okabe and Ito's colours, which stay apart under colour blindness and in grey print.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
BLUE, ORANGE, GREEN, PINK, SKY, RED = PALETTE
GREY, INK = "#9aa3ad", "#24292f"
PAPER, PAGE = (5.2, 3.2), (3.7, 2.9)
"""Sizes in inches: for a paper's column, and for the report, where a phone must not shrink them."""

_SUFFIXES = (".pdf", ".png", ".svg")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A dollar sign in a user's name is a dollar sign.
    "text.usetex": False,
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "grid.color": "#eceff2",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "evosearch",
}


def styled(size: tuple[float, float] = PAPER) -> AbstractContextManager[None]:
    """Figures are both built and saved inside this, since ticks are made when saving."""
    return mpl.rc_context(_STYLE | {"figure.figsize": size})


def distinct_colours(count: int) -> list[str]:
    """The palette, and after it always the colour that is furthest from those before."""
    weights = np.array([2, 4, 3])  # roughly how well the eye tells reds, greens and blues apart
    candidates = np.array(list(product(np.linspace(0.05, 0.9, 9), repeat=3)))
    candidates = candidates[candidates @ [0.3, 0.6, 0.1] < 0.7]  # Paler lines fade into the page.
    colours = list(PALETTE[:count])
    while len(colours) < count:
        gaps = (candidates[:, None] - [to_rgb(colour) for colour in colours]) ** 2 @ weights
        colours.append(to_hex(candidates[gaps.min(axis=1).argmax()]))
    return colours


def new_figure(height: float | None = None) -> tuple[Figure, Axes]:
    width, usual_height = mpl.rcParams["figure.figsize"]
    figure = Figure(figsize=(width, height or usual_height), layout="constrained")
    return figure, figure.add_subplot()


def new_panels(titles: Sequence[str]) -> tuple[Figure, dict[str, Axes]]:
    """One above the other, on one x axis. A single panel shows no title."""
    width, height = mpl.rcParams["figure.figsize"]
    figure = Figure(figsize=(width, height * (1 + len(titles)) / 2), layout="constrained")
    column = figure.subplots(len(titles), sharex=True, squeeze=False).flat
    panels = dict(zip(titles, column, strict=True))
    for title, axes in panels.items() if len(titles) > 1 else ():
        axes.set_title(title, loc="left", fontsize="medium", wrap=True)
    return figure, panels


def steps_axis(axes: Axes, label: str = "env steps") -> None:
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda steps, _: text.count(steps)))


def legend_above(figure: Figure | SubFigure, columns: int = 3) -> None:
    """Outside the axes it hides no data. A label that repeats is listed once."""
    handles: dict[str, Artist] = {}
    for axes in figure.axes:
        artists, labels = axes.get_legend_handles_labels()
        handles |= dict(zip(labels, artists, strict=True))
    figure.legend(list(handles.values()), list(handles), loc="outside upper left", ncols=columns)


def check_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise UserError(f"The figure {path} must end in {', '.join(_SUFFIXES)}.")


def save_all(figures: Mapping[str, Figure], folder: Path) -> None:
    for (name, figure), suffix in product(figures.items(), ("pdf", "svg")):
        save(figure, folder / f"{name}.{suffix}")


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=200)


def svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
