"""Progress on stderr: a live bar in a terminal, occasional plain lines in a log."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from evosearch.reporting import text
from evosearch.results.training import Point, Progress
from evosearch.settings.run import Settings

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 60.0
_BAR_WIDTH = 30


class _Display(ABC):
    """Callers only store numbers. Text is made when it is about to be shown."""

    def __init__(self, title: str, *, quiet: bool = False) -> None:
        self._title = text.printable(title)
        self._console = text.console(stderr=True)
        self._console.quiet = quiet
        self._live = self._console.is_interactive and not quiet
        self._started = time.monotonic()
        self._next_line = 0.0
        self._last_line = ("", 0.0)

    @abstractmethod
    def _share(self) -> float: ...

    @abstractmethod
    def _status(self) -> list[str]: ...

    def note(self, message: str) -> None:
        """A line that stays, above the bar."""
        self._console.print(text.printable(message))

    @contextmanager
    def shown(self) -> Iterator[Self]:
        if self._live:
            with Live(console=self._console, get_renderable=self._render, transient=True):
                yield self
        else:
            yield self
            self._write_line()

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _changed(self, *, milestone: bool = False) -> None:
        if not self._live and (milestone or self._elapsed() >= self._next_line):
            self._write_line()

    def _write_line(self) -> None:
        """Lines thin out and seldom repeat, so that a night's log stays readable."""
        status, elapsed = ", ".join(self._status()), self._elapsed()
        last_status, last_time = self._last_line
        if status != last_status or elapsed >= last_time + _LONGEST_PAUSE:
            self.note(f"[{text.duration(elapsed)}] {self._title}: {status}")
            self._last_line = (status, elapsed)
        self._next_line = elapsed + min(max(elapsed / 5, _FIRST_PAUSE), _LONGEST_PAUSE)

    def _render(self) -> Group:
        bar = Table.grid(padding=(0, 2))
        bar.add_row(
            Text(self._title, style="bold"),
            ProgressBar(total=1, completed=self._share(), width=_BAR_WIDTH),
            Text(text.duration(self._elapsed()), style="dim"),
        )
        return Group(bar, Text(text.printable(", ".join(self._status()))))


class _RunDisplay(_Display):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.env.name)
        self._repeats = settings.repeats
        self._latest: Progress | None = None
        self._shares: dict[int, float] = {}
        self._validated: Point | None = None
        self._first_seen = (0.0, 0.0)

    def __call__(self, progress: Progress) -> None:
        previous, self._latest = self._latest, progress
        self._shares[progress.repeat] = min(progress.share, 1.0)
        if previous is None:
            # Compiling, and work resumed from a checkpoint, say nothing about the pace.
            self._first_seen = (self._elapsed(), self._share())
        elif previous.repeat != progress.repeat:
            self._validated = None
        if progress.point.validation_return is not None:
            self._validated = progress.point
        self._changed()

    def _share(self) -> float:
        return sum(self._shares.values()) / self._repeats

    def _status(self) -> list[str]:
        latest, validated, share = self._latest, self._validated, self._share()
        if latest is None:
            return ["starting"]
        point = latest.point
        parts = [f"{share:.0%}"]
        if self._repeats > 1:
            parts.append(f"repeat {latest.repeat + 1}/{self._repeats}")
        parts += [
            f"{point.phase.upper()} generation {point.generation}",
            f"{text.count(point.steps)} steps",
            f"train {text.score(point.train_mean)}",
        ]
        if validated is not None:
            parts.append(f"validation {text.score(validated.validation_return)}")
        since, share_then = self._first_seen
        if share_then < share < 1:
            pace = (self._elapsed() - since) / (share - share_then)
            parts.append(f"about {text.duration(pace * (1 - share))} left")
        return parts


class SweepDisplay(_Display):
    def __init__(self, title: str, total: int, *, quiet: bool = False) -> None:
        super().__init__(title, quiet=quiet)
        self._total = total
        self._done = 0
        self._best: float | None = None
        self._deadline: float | None = None
        self._stage: str | None = None

    def update(
        self,
        *,
        done: int | None = None,
        best: float | None = None,
        seconds_left: float | None = None,
        stage: str | None = None,
    ) -> None:
        """What is left out keeps its value."""
        new_stage = stage not in (None, self._stage)
        first_estimate = seconds_left is not None and self._deadline is None
        if done is not None:
            self._done = done
        if best is not None:
            self._best = best
        if seconds_left is not None:
            self._deadline = self._elapsed() + seconds_left
        if stage is not None:
            self._stage = stage
        self._changed(milestone=new_stage or first_estimate)

    def _share(self) -> float:
        return self._done / max(self._total, 1)

    def _status(self) -> list[str]:
        parts = [self._stage] if self._stage else []
        parts.append(f"{self._done}/{self._total} done")
        if self._best is not None:
            parts.append(f"best so far {text.score(self._best)}")
        if self._deadline is not None and (left := self._deadline - self._elapsed()) > 0:
            parts.append(f"about {text.duration(left)} left")
        return parts


def run_progress(settings: Settings) -> AbstractContextManager[Callable[[Progress], None]]:
    return _RunDisplay(settings).shown()


def sweep_progress(
    title: str, total: int, *, quiet: bool = False
) -> AbstractContextManager[SweepDisplay]:
    return SweepDisplay(title, total, quiet=quiet).shown()
