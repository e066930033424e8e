"""How a grid's groups compare across its envs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from evosearch.core.aggregates import Bootstrap, Scale
from evosearch.core.arrays import Doubles
from evosearch.core.intervals import Interval
from evosearch.core.seeds import generator

LEVELS = np.linspace(0, 1, 101)
"""Where a performance profile is measured."""

_MOST_PAIRED = 6


class Standings:
    """Of the groups that have a score on every env. It is empty unless there are two of them."""

    def __init__(self, scores: Mapping[tuple[str, str], Sequence[float]]) -> None:
        """`scores` are finite, and go by env and group."""
        groups = dict.fromkeys(group for _, group in scores)
        self.envs = list(dict.fromkeys(env for (env, _), some in scores.items() if some))
        whole = [g for g in groups if all(scores.get((env, g)) for env in self.envs)]
        self.groups = whole if self.envs and len(whole) > 1 else []
        self.scales = {
            env: Scale.of([score for group in self.groups for score in scores[env, group]])
            for env in (self.envs if self.groups else ())
        }
        self._scaled: dict[str, list[Doubles]] = {
            group: [self.scales[env](scores[env, group]) for env in sorted(self.envs)]
            for group in self.groups
        }

    @cached_property
    def interquartile_means(self) -> dict[str, Interval]:
        return {group: self._bootstrap(group).interquartile_mean() for group in self.groups}

    @cached_property
    def ranking(self) -> list[str]:
        return sorted(self.groups, key=lambda group: -self.interquartile_means[group].mean)

    @cached_property
    def improvements(self) -> dict[tuple[str, str], Interval]:
        """For each pair, the higher ranked first. Of many groups, only the top one is paired."""
        pairs = (
            combinations(self.ranking, 2)
            if len(self.ranking) <= _MOST_PAIRED
            else ((self.ranking[0], other) for other in self.ranking[1:])
        )
        firsts = {group: self._bootstrap(group) for group in self.ranking[:_MOST_PAIRED]}
        return {(a, b): firsts[a].probability_of_improvement(self._bootstrap(b)) for a, b in pairs}

    def profile(self, group: str) -> list[Interval]:
        return self._bootstrap(group).profile(LEVELS)

    def _bootstrap(self, group: str) -> Bootstrap:
        """Made anew, since the resamples of all the groups of a large grid would fill memory."""
        return Bootstrap(self._scaled[group], generator(0, "bootstrap", group))
