"""What a run produces, as plain data."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from evosearch.policies.saved import SavedPolicy
from evosearch.settings.run import Settings

Phase = Literal["de", "nes"]


@dataclass(frozen=True)
class Point:
    """One generation of a learning curve. Only some generations are validated."""

    generation: int
    steps: int
    phase: Phase
    train_best: float
    train_mean: float
    validation_return: float | None


@dataclass(frozen=True)
class Progress:
    repeat: int
    share: float
    """How much of this repeat's budget is spent, from 0 to 1."""
    point: Point


@dataclass(frozen=True)
class Repeat:
    """One training, on a seed of its own. The returns are those of the policy that it chose."""

    seed: int
    curve: tuple[Point, ...]
    steps: int
    seconds: float
    validation_return: float
    test_return: float | None = None


@dataclass(frozen=True)
class Result:
    settings: Settings
    backend: str
    repeats: tuple[Repeat, ...]
    """Fewer than `settings.repeats` when the run was pruned."""
    policy: SavedPolicy
    """That of the repeat with the best validation return."""
    reproducible: bool
    """False when the env gave two different episodes for one seed."""

    @property
    def saved_repeat(self) -> Repeat:
        return max(self.repeats, key=lambda repeat: repeat.validation_return)

    @property
    def validation_return(self) -> float:
        return fmean(repeat.validation_return for repeat in self.repeats)

    @property
    def test_returns(self) -> list[float]:
        """One for each repeat; empty for a run that was not tested."""
        return [repeat.test_return for repeat in self.repeats if repeat.test_return is not None]

    @property
    def test_return(self) -> float | None:
        return fmean(self.test_returns) if self.test_returns else None

    @property
    def env_steps(self) -> int:
        return sum(repeat.steps for repeat in self.repeats)

    @property
    def seconds(self) -> float:
        return sum(repeat.seconds for repeat in self.repeats)
