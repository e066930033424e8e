"""The episodes that one training asks for, and what they cost."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evosearch.core.arrays import Doubles, Floats, Integers, highest
from evosearch.core.seeds import EpisodeSet, episode_seeds
from evosearch.policies.normaliser import Moments, Normaliser
from evosearch.rollout.request import Outcome, Playing, Request
from evosearch.settings.run import Settings
from evosearch.training.budget import BudgetTracker
from evosearch.training.rationing import ration

logger = logging.getLogger(__name__)

_VALIDATION_SHARE = 0.05  # of the steps; the validations that end a phase come on top
_MOST_VALIDATIONS = 40
_RESERVE_SHARE = 0.3  # of the budget: the most that one validation may take
_SIDE_SHARE = 0.03  # of the budget: the most that the warm-up or a hand-over may take


def intercept[T](work: Playing[T], answer: Callable[[Request], Playing[Outcome]]) -> Playing[T]:
    """The same work, with each of its requests passed through `answer`."""
    try:
        request = next(work)
        while True:
            request = work.send((yield from answer(request)))
    except StopIteration as end:
        result: T = end.value
        return result


def _means(values: Doubles | Integers, each: int) -> Doubles:
    """Of each member's episodes, which are consecutive."""
    if each == 1:
        return values.astype(np.float64)
    with np.errstate(invalid="ignore"):  # inf - inf
        means: Doubles = values.reshape(-1, each).sum(axis=1) / each
    return means


@dataclass(frozen=True)
class Scored:
    scores: Doubles
    """Each member's mean return."""
    lengths: Doubles
    """The mean length of its episodes."""
    moments: Moments | None
    played: int
    """How many of the members the budget had room for. The others score NaN."""


class Episodes:
    def __init__(
        self,
        settings: Settings,
        max_steps: int,
        seed: int,
        max_validation_steps: int | None,
        units: Floats | None,
    ) -> None:
        self.budget = BudgetTracker(settings.budget)
        self.latest_metrics: dict[str, float] = {}
        """The means of `env.metrics` in the latest validation."""
        self._seed, self._units, self._metrics = seed, units, settings.env.metrics
        self._max_steps = max_validation_steps or max_steps
        self._max_train_steps = min(max_steps, settings.train.max_episode_steps or max_steps)
        count = int(settings.validation.episodes)
        self._validation_seeds = episode_seeds(seed, EpisodeSet.VALIDATION, count)
        self._seeds_used = 0
        self._validation_steps = self._last_validation_steps = 0
        self._validated_at = 0.0
        self._length, self._longest = 0.0, 0  # the latest mean, and the longest ever
        self._warned = False
        self._fewest_spoilt = count // 2
        self._worst_return = math.inf

    def weights(self, members: Floats) -> Floats:
        """The network's weights, for members in the units that strategies work in."""
        return members if self._units is None else members * self._units

    def can_afford(self, episodes: int) -> bool:
        """Whether they are likely to leave room for a validation."""
        return max(episodes * self._length, 1) <= self.budget.room - self._reserve

    def affordable_aside(self, members: int, most: int) -> int:
        """How many episodes each may play outside the generations."""
        room = min(self.budget.portion(_SIDE_SHARE), self.budget.room - self._reserve)
        return int(max(min(room / (members * max(self._length, 1)), most), 0))

    def observe(self, members: Floats, normaliser: Normaliser) -> Playing[Moments | None]:
        """What the members see in an episode each. A small budget lets only the first ones play."""
        request = self._request(members, normaliser, np.arange(len(members)), 1, measure=True)
        outcome = yield from self._play(
            request, self.budget.portion(_SIDE_SHARE), at_least_one=True
        )
        return self._usable(outcome.moments)

    def score(
        self,
        members: Floats,
        normaliser: Normaliser,
        groups: Integers,
        episodes: int,
        *,
        measure: bool = False,
        at_least_one: bool = False,
        cut_at: int | None = None,
    ) -> Playing[Scored]:
        """On fresh training episodes, which a group shares."""
        request = self._request(members, normaliser, groups, episodes, measure)
        if cut_at and cut_at < request.max_steps:
            request = replace(request, max_steps=cut_at)
        outcome = yield from self._play(request, self.budget.room - self._reserve, at_least_one)
        returns, lengths = outcome.returns, outcome.lengths
        if 0 < len(returns) < episodes:  # The first member's score rests on what it could play.
            returns, lengths = np.full(episodes, returns.mean()), np.resize(lengths, episodes)
        played = len(returns) // episodes
        if missing := len(request.seeds) - len(returns):
            returns = np.pad(returns, (0, missing), constant_values=np.nan)
            lengths = np.pad(lengths, (0, missing))
        scores, mean_lengths = _means(returns, episodes), _means(lengths, episodes)
        return Scored(scores, mean_lengths, self._usable(outcome.moments), played)

    def _request(
        self, members: Floats, normaliser: Normaliser, groups: Integers, each: int, measure: bool
    ) -> Request:
        count = (highest(groups) + 1) * each
        seeds = episode_seeds(self._seed, EpisodeSet.TRAIN, count, skip=self._seeds_used)
        self._seeds_used += count
        return Request(
            self.weights(members),
            np.arange(len(members)).repeat(each),
            seeds.reshape(-1, each).take(groups, axis=0).ravel(),
            normaliser,
            self._max_train_steps,
            measure,
        )

    def _play(self, request: Request, room: float, at_least_one: bool = False) -> Playing[Outcome]:
        at_least_one |= not self._longest  # Else every episode might be cut, for nothing.
        outcome, steps = yield from ration(request, room, self._longest, at_least_one=at_least_one)
        self.budget.steps += steps
        if len(outcome.lengths):
            self._longest = max(self._longest, highest(outcome.lengths))
            if request.episode_set is EpisodeSet.TRAIN:
                self._length = steps / len(outcome.lengths)
        return outcome

    @property
    def _reserve(self) -> float:
        """The steps that are kept back to validate the last policy."""
        if not self.budget.limit.limits_steps:
            return 0
        # The first validation plays one episode to its end, however long that turns out to be.
        certain = self._longest + 1 if self._validation_steps else self._max_steps
        return min(max(self._validation_cost, certain), self.budget.portion(_RESERVE_SHARE))

    @property
    def _reserve_is_wasteful(self) -> bool:
        """Whether a large reserve is kept only because nothing has been validated yet."""
        is_large = self._max_steps > self.budget.portion(2 * _VALIDATION_SHARE)
        return is_large and not self._validation_steps

    @property
    def _validation_cost(self) -> float:
        return max(len(self._validation_seeds) * self._length, self._last_validation_steps)

    def _usable(self, moments: Moments | None) -> Moments | None:
        """One NaN in the normaliser would blind every later policy."""
        if moments is None or np.isfinite(moments.squares).all():
            return moments
        if not self._warned:
            self._warned = True
            logger.warning(
                "The env gave a NaN or infinite observation. The normaliser leaves out the "
                "generations that see one."
            )
        return None

    def validation_is_due(self) -> bool:
        return self._reserve_is_wasteful or (
            self._validation_steps <= _VALIDATION_SHARE * self.budget.steps
            and self.budget.spent >= self._validated_at + 1 / _MOST_VALIDATIONS
            and self._validation_cost <= self.budget.portion(_VALIDATION_SHARE)
        )

    def validate(self, weights: Floats, normaliser: Normaliser) -> Playing[float]:
        """The mean return on the same full-length episodes every time, or on as many of the first
        ones as the budget allows. NaN if it allows none."""
        seeds = self._validation_seeds
        request = Request.solo(weights, seeds, normaliser, self._max_steps, self._metrics)
        budget, before = self.budget, self.budget.steps
        room = min(budget.room, budget.portion(_RESERVE_SHARE))
        outcome = yield from self._play(request, room, at_least_one=not self._validation_steps)
        self._last_validation_steps = budget.steps - before
        self._validation_steps += self._last_validation_steps
        self._validated_at, self.latest_metrics = budget.spent, outcome.metric_means
        return self._validation_return(outcome.returns) if len(outcome.returns) else math.nan

    def _validation_return(self, returns: Doubles) -> float:
        """NaN if most returns are not finite, or if more are than under an earlier policy.

        Some seeds may fail under every policy. Each counts as the worst return validated so far,
        since leaving them out would reward a policy for failing on its hard episodes.
        """
        is_finite = np.isfinite(returns)
        self._worst_return = returns.min(where=is_finite, initial=self._worst_return)
        spoilt = len(returns) - int(is_finite.sum())
        if spoilt > min(self._fewest_spoilt, len(returns) // 2):
            return math.nan
        self._fewest_spoilt = spoilt
        return float(np.where(is_finite, returns, self._worst_return).mean())
