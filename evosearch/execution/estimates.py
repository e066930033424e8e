"""How long work takes, as measured so far. Work is counted in trainings on the full budget."""

import math
from collections.abc import Hashable
from statistics import fmean

from evosearch.settings.search import SearchSettings

_REMEMBERED = 60
_OVERHEAD_SECONDS = 0.05  # setting up a repeat, and logging it
_PUBLISHING_SECONDS = 10.0  # the report and the MLflow model


class TimeEstimate:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self.nodes = 1
        """How many share the sweep. All the repeats of a job train on one of them."""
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

    def ending(self, search: SearchSettings) -> float:
        """All that follows the trials."""
        race, final = (
            math.ceil(math.ceil(jobs / self.nodes) * repeats / self._cores) * self._cores
            for jobs, repeats in (
                (search.finalists + 1, search.selection_repeats),
                (2, search.final_repeats),
            )
        )
        return self.seconds(race) + self.seconds(final, tested=True) + _PUBLISHING_SECONDS

    def fitted(self, search: SearchSettings, seconds: float) -> SearchSettings:
        """Fewer finalists, then fewer seeds for them, until the ending fits or both are at one.

        The winner's own seeds are never cut: its interval rests on them.
        """
        for key in ("finalists", "selection_repeats"):
            while getattr(search, key) > 1 and self.ending(search) > seconds:
                search = search.model_copy(update={key: getattr(search, key) - 1})
        return search
