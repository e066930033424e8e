"""Where two sets of episodes differ by more than chance and rounding explain.

Each episode gives one value of each of many statistics. Episode i of both sets had the same policy,
so if the port is right, each difference d between them is as likely as -d. Hoeffding's inequality
then bounds sum(d) / sqrt(sum(d^2)) whatever the distribution, and so how often a right port fails.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from evosearch.core.arrays import Doubles
from evosearch.envs.port.recording import Episode
from evosearch.policies.spaces import Space

_FALSE_REFUSALS = 1e-3  # at most, for a port that is right
_TOLERANCE = 0.01  # of a quantity's standard deviation
_ROUNDING = 1e-5  # of its size
_MOST_GROUPS, _MOST_SLOPES = 16, 32


class Yardstick:
    """Scales, and a linear model of a step, from episodes that take no part in the comparison.

    Returns are too noisy to show a small mistake. What is left of a step's results after the model
    has explained what it can is much less so, and for a linear rule it is nothing.
    """

    def __init__(self, pilot: Sequence[Episode], observation: Space, action: Space) -> None:
        self.inputs = list(_names(observation, "observation"))
        self.flags = [f"action_mask[{i}]" for i in range(pilot[0].masks.shape[1])]
        self.results = ["the reward", *(f"the change in {n}" for n in self.inputs), *self.flags]
        self.groups: list[int | None] = [None]
        """Each of a few discrete actions has a model of its own."""
        if isinstance(action, spaces.Discrete) and action.n <= _MOST_GROUPS:
            self.groups = list(range(action.start, action.start + action.n))
        numbers = pilot[0].actions.shape[1] if self.groups == [None] else 0
        self.causes = [*self.inputs, *(f"action[{i}]" for i in range(numbers))]

        causes = np.concatenate([self._causes(episode) for episode in pilot])
        self._mean, spread = causes.mean(0), causes.std(0)
        self._spread = np.where(spread > _ROUNDING * abs(self._mean), spread, 1)
        self._models = []
        for parts in zip(*map(self._grouped, pilot), strict=True):
            design, results = map(np.concatenate, zip(*parts, strict=True))
            whole, known = np.isfinite(results).all(1), np.isfinite(results).all(0)
            model = np.linalg.lstsq(design[whole], results[whole], _ROUNDING)[0]
            model[:, known] = np.linalg.lstsq(design, results[:, known], _ROUNDING)[0]
            self._models.append(model)

    def standardise(self, observation: Doubles) -> Doubles:
        size = len(observation)
        scaled: Doubles = (observation - self._mean[:size]) / self._spread[:size]
        return scaled

    def surprises(self, episode: Episode) -> Iterator[tuple[Doubles, Doubles]]:
        """For each group: its steps' standardised causes, and what the model missed in them."""
        for (design, results), model in zip(self._grouped(episode), self._models, strict=True):
            yield design[:, 1:], _finite(results - design @ model)

    def _causes(self, episode: Episode) -> Doubles:
        return _finite(np.hstack([episode.observations, episode.actions]))[:, : len(self.causes)]

    def _grouped(self, episode: Episode) -> Iterator[tuple[Doubles, Doubles]]:
        causes = (self._causes(episode) - self._mean) / self._spread
        design, results = np.column_stack([np.ones(len(causes)), causes]), _results(episode)
        for group in self.groups:
            steps = slice(None) if group is None else episode.actions[:, 0] == group
            yield design[steps], results[steps]


class _Statistic(NamedTuple):
    subjects: Sequence[str]
    phrase: str
    """Follows a subject. It may name `port`, `env`, `gap` and `side`."""
    values: Any
    """One for each subject, or NaN where the episode gives none."""
    tolerances: Any


def disagreements(ported: list[Episode], real: list[Episode], yardstick: Yardstick) -> list[str]:
    """A line for each quantity that differs. Those that are nearest to a cause come first."""
    tolerances = _Tolerances(real)
    port, env = (
        zip(*(_statistics(episode, yardstick, tolerances) for episode in side), strict=True)
        for side in (ported, real)
    )
    pairs = list(zip(port, env, strict=True))
    count = sum(len(ours[0].subjects) for ours, _ in pairs)
    threshold = math.sqrt(2 * math.log(4 * count / _FALSE_REFUSALS))
    lines: dict[str, str] = {}
    for ours, theirs in pairs:
        subjects, phrase, _, tolerance = ours[0]
        both = np.array([[each.values for each in side] for side in (ours, theirs)], float)
        is_paired = np.isfinite(both).all(0)
        both, samples = np.where(is_paired, both, 0), is_paired.sum(0)
        gaps = both[0] - both[1]
        signs = np.sign(gaps) * (abs(gaps) > tolerance)  # A few wild episodes cannot drown these.
        is_clear = _exceeds(gaps, threshold) | _exceeds(signs, threshold)
        for i in np.flatnonzero(is_clear & (abs(gaps.sum(0)) > samples * tolerance)):
            one, other = both[:, :, i].sum(1) / samples[i]
            side = "higher" if one > other else "lower"
            said = phrase.format(port=one, env=other, gap=abs(one - other), side=side)
            lines.setdefault(subjects[i], f"{subjects[i]} {said}")
    return list(lines.values())


def _exceeds(gaps: Doubles, threshold: float) -> Any:
    return abs(gaps.sum(0)) > threshold * np.sqrt(np.square(gaps).sum(0))


class _Tolerances:
    def __init__(self, episodes: list[Episode]) -> None:
        observations = _finite(np.concatenate([episode.observations for episode in episodes]))
        self.inputs = _tolerance(observations)
        self.results = _tolerance(_finite(np.concatenate(list(map(_results, episodes)))))
        self.results[1 : 1 + len(self.inputs)] += _ROUNDING * abs(observations).mean(0)
        totals = _finite(np.array([list(_totals(episode).values()) for episode in episodes]))
        self.totals = _TOLERANCE * (totals.std(0) + abs(totals.mean(0)))


def _statistics(episode: Episode, stick: Yardstick, allowed: _Tolerances) -> Iterator[_Statistic]:
    both = "{port:.4g} in the port and {env:.4g} in the env"
    seen, totals = episode.observations, _totals(episode)
    spoilt = [(~np.isfinite(part)).mean() for part in (seen, episode.rewards)]
    yield _Statistic(["an observation", "a reward"], f"is not finite with chance {both}", spoilt, 0)
    yield _Statistic(stick.inputs, f"starts at a mean of {both}", seen[0], allowed.inputs)
    yield _Statistic(stick.inputs, f"has a mean of {both}", _mean(seen), allowed.inputs)

    surprises = list(zip(stick.groups, stick.surprises(episode), strict=True))
    for group, (_, missed) in surprises:
        phrase = f"{_under(group)}is {{gap:.3g}} {{side}} in the port, for the same observation"
        yield _Statistic(stick.results, phrase, _mean(missed), allowed.results)
    for group, (causes, missed) in surprises if len(stick.causes) <= _MOST_SLOPES else ():
        slopes = causes.T @ missed / (len(missed) or math.nan)
        for cause, row in zip(stick.causes, slopes, strict=True):
            cause = cause.replace("{", "{{").replace("}", "}}")
            phrase = f"{_under(group)}depends differently on {cause}"
            yield _Statistic(stick.results, phrase, row, allowed.results)
    for group, (_, missed) in surprises:
        phrase = f"{_under(group)}departs from a linear rule by {both}"
        yield _Statistic(stick.results, phrase, _mean(abs(missed)), allowed.results)

    deviation = _finite(seen).std(0)
    yield _Statistic(stick.inputs, f"varies in an episode by {both}", deviation, allowed.inputs)
    offset = abs(stick.standardise(seen[0]))
    phrase = f"starts off its usual value, in standard deviations, by {both}"
    yield _Statistic(stick.inputs, phrase, offset, 10 * _TOLERANCE)
    yield _Statistic(stick.flags, f"has a mean of {both}", _mean(episode.masks), _TOLERANCE)
    yield _Statistic(list(totals), f"has a mean of {both}", list(totals.values()), allowed.totals)


def _under(action: int | None) -> str:
    return "" if action is None else f"under action {action} "


def _results(episode: Episode) -> Doubles:
    """The changes are NaN in the last step."""
    changes = np.diff(_finite(episode.observations), axis=0, append=np.nan)
    return np.column_stack([_finite(episode.rewards), changes, episode.masks])


def _totals(episode: Episode) -> dict[str, float]:
    metrics = {f"info[{name!r}]": value for name, value in episode.metrics.items()}
    length, total = len(episode.rewards), _finite(episode.rewards).sum()
    return {"the length of an episode": length, "the return": total, **metrics}


def _tolerance(rows: Doubles) -> Any:
    return _TOLERANCE * rows.std(0) + _ROUNDING * (abs(rows).mean(0) + _TOLERANCE)


def _mean(rows: Doubles) -> Any:
    return _finite(rows).sum(0) / (len(rows) or math.nan)


def _finite(values: Doubles) -> Doubles:
    return np.where(np.isfinite(values), values, 0)


def _names(space: Space, name: str) -> Iterator[str]:
    """Of the numbers in a flattened observation."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _names(part, f"{name}[{key!r}]")
    elif isinstance(space, spaces.Discrete):
        yield from (f"{name} == {space.start + i}" for i in range(space.n))
    elif (size := spaces.flatdim(space)) == 1:
        yield name
    else:
        yield from (f"{name}[{i}]" for i in range(size))
