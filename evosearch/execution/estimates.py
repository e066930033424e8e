"""How long work takes, as measured so far. Work is counted in trainings on the full budget."""

import math
from collections.abc import Hashable
from statistics import fmean

_REMEMBERED = 60
_FEWEST_FINAL_REPEATS = 3  # With fewer, the winner's interval would say next to nothing.
_OVERHEAD_SECONDS = 0.05  # setting up a repeat, and logging it
_PUBLISHING_SECONDS = 10.0  # the report and the MLflow model


class TimeEstimate:
    def __init__(self, cores: int) -> None:
        self.cores = cores
        self.nodes = 1
        """How many share the sweep. All the repeats of a job train on one of them."""
        self.envs = 1
        """On how many the winner and the baseline are tested."""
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
        rounds = max(repeats / self.cores, min(repeats, 1))
        return rounds * (training + test + _OVERHEAD_SECONDS)

    def ending(self, final_repeats: int) -> float:
        """All that follows the trials: training and testing winner and baseline, and publishing."""
        rounds = math.ceil(math.ceil(2 * self.envs / self.nodes) * final_repeats / self.cores)
        return self.seconds(rounds * self.cores, tested=True) + _PUBLISHING_SECONDS

    def final_repeats(self, wanted: int, seconds: float) -> int:
        """The most, up to `wanted`, with which the ending fits."""
        fitting = (n for n in range(wanted, _FEWEST_FINAL_REPEATS, -1) if self.ending(n) <= seconds)
        return next(fitting, _FEWEST_FINAL_REPEATS)
