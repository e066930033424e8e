"""How long work takes, as measured so far. Work is counted in trainings on the full budget."""

import math
from collections.abc import Hashable
from statistics import fmean

from evosearch.settings.search import SearchSettings

_REMEMBERED = 60
_OVERHEAD_SECONDS = 0.05  # setting up a repeat, and logging it
_PUBLISHING_SECONDS = 10.0  # the report and the MLflow model


class Pace:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._measured: dict[Hashable, float] = {}
        self.test_seconds: float | None = None

    def record(self, repeat: Hashable, seconds: float) -> None:
        """A later figure for the same repeat replaces the earlier."""
        self._measured[repeat] = seconds
        if len(self._measured) > _REMEMBERED:
            del self._measured[next(iter(self._measured))]

    @property
    def known(self) -> bool:
        return bool(self._measured)

    def seconds(self, repeats: float, share: float = 1.0, *, tested: bool = False) -> float:
        """For that many repeats, each on a share of the budget, spread over the cores."""
        training = fmean(self._measured.values()) * share if self.known else 0.0
        test = (self.test_seconds or 0.0) if tested else 0.0
        rounds = max(repeats / self._cores, min(repeats, 1))
        return rounds * (training + test + _OVERHEAD_SECONDS)

    def ending(self, search: SearchSettings, finalists: int) -> float:
        """All that follows the trials."""
        race = (finalists + 1) * search.selection_repeats
        final = 2 * search.final_repeats
        whole_rounds = [math.ceil(n / self._cores) * self._cores for n in (race, final)]
        return (
            self.seconds(whole_rounds[0])
            + self.seconds(whole_rounds[1], tested=True)
            + _PUBLISHING_SECONDS
        )

    def finalists_within(self, search: SearchSettings, seconds: float) -> int:
        """One at the least: without it the trials would have been for nothing."""
        counts = range(search.finalists, 1, -1)
        return next((count for count in counts if self.ending(search, count) <= seconds), 1)
