"""The episodes that one training asks for, and what they cost."""

import logging
import math
from collections.abc import Callable, Generator
from typing import TypeVar

import numpy as np

from evosearch.core.arrays import Doubles, Floats, Integers
from evosearch.core.seeds import EpisodeSet, episode_seeds
from evosearch.policies.normaliser import Moments, Normaliser
from evosearch.rollout.request import Outcome, Request
from evosearch.settings.run import Settings
from evosearch.training.budget import BudgetTracker

logger = logging.getLogger(__name__)

T = TypeVar("T")
Playing = Generator[Request, Outcome, T]
"""Work that hands out rollout requests, is sent their outcomes, and returns a T."""

_VALIDATION_SHARE = 0.05  # of the steps; the validations that end a phase come on top
_MOST_VALIDATIONS = 40


def intercept(work: Playing[T], answer: Callable[[Request], Playing[Outcome]]) -> Playing[T]:
    """The same work, with each of its requests passed through `answer`."""
    try:
        request = next(work)
        while True:
            request = work.send((yield from answer(request)))
    except StopIteration as end:
        result: T = end.value
        return result


class Episodes:
    def __init__(
        self, settings: Settings, max_steps: int, seed: int, max_validation_steps: int | None = None
    ) -> None:
        self.budget = BudgetTracker(settings.budget)
        self._seed = seed
        self._max_steps = max_validation_steps or max_steps
        self._max_train_steps = min(max_steps, settings.train.max_episode_steps or max_steps)
        self._validation_seeds = episode_seeds(
            seed, EpisodeSet.VALIDATION, settings.validation.episodes
        )
        self._seeds_used = 0
        self._validation_steps = 0
        self._validated_at = 0.0
        self._warned = False
        self._fewest_spoilt = settings.validation.episodes // 2
        self._worst_return = math.inf

    def score(
        self,
        members: Floats,
        normaliser: Normaliser,
        groups: Integers,
        episodes: int,
        *,
        measure: bool = False,
    ) -> Playing[tuple[Doubles, Moments | None]]:
        """Each member's mean return on fresh training episodes, which a group shares."""
        count = (int(groups.max()) + 1) * episodes
        seeds = episode_seeds(self._seed, EpisodeSet.TRAIN, count, skip=self._seeds_used)
        outcome = yield Request(
            members,
            np.arange(len(members)).repeat(episodes),
            seeds.reshape(-1, episodes)[groups].ravel(),
            normaliser,
            self._max_train_steps,
            measure,
        )
        self._seeds_used += count
        self.budget.steps += int(outcome.lengths.sum())
        with np.errstate(invalid="ignore"):  # inf - inf
            scores = outcome.returns.reshape(-1, episodes).sum(axis=1) / episodes
        return scores, self._usable(outcome.moments)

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
        return (
            self._validation_steps <= _VALIDATION_SHARE * self.budget.steps
            and self.budget.spent >= self._validated_at + 1 / _MOST_VALIDATIONS
        )

    def validate(self, weights: Floats, normaliser: Normaliser) -> Playing[float]:
        """The mean return on the same full-length episodes every time."""
        outcome = yield Request.solo(weights, self._validation_seeds, normaliser, self._max_steps)
        steps = int(outcome.lengths.sum())
        self.budget.steps += steps
        self._validation_steps += steps
        self._validated_at = self.budget.spent
        return self._validation_return(outcome.returns)

    def _validation_return(self, returns: Doubles) -> float:
        """NaN if most returns are not finite, or if more are than under an earlier policy.

        Some seeds may fail under every policy. Each counts as the worst return validated so far,
        since leaving them out would reward a policy for failing on its hard episodes.
        """
        is_finite = np.isfinite(returns)
        self._worst_return = returns.min(where=is_finite, initial=self._worst_return)
        spoilt = len(returns) - int(is_finite.sum())
        if spoilt > self._fewest_spoilt:
            return math.nan
        self._fewest_spoilt = spoilt
        return float(np.where(is_finite, returns, self._worst_return).mean())
