"""From a network's scores to legal actions, whatever the scores hold.

The code is written against `xp`, NumPy or torch, so that rollouts and exported policies share it.
Compiled kernels share `box_rule`.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from evosearch.policies.masks import LOWEST_SCORE, MASKABLE, choice_groups, require_legal
from evosearch.policies.spaces import Space

_LARGEST_INTEGER = 2.0**53  # A float64 holds every integer up to this one exactly.
_INFINITE_INTEGER = 2.0**31 - 1  # An integer Box holds its dtype's limit in place of infinity.
_INFINITE_FLOAT = 1e30  # Envs often write the largest float32 for "no bound".


class Decoder:
    """Takes `(batch, flatdim(space))` scores. A choice is the first largest of its scores, a bit
    is a positive score, and scores from -1 to 1 span a Box wherever it has both bounds.

    Boolean `masks` have the shape of the scores. A choice that they leave no value for comes out
    one below its range, since an exported graph cannot raise.
    """

    def __init__(self, space: Space) -> None:
        assert space.dtype is not None
        assert space.shape is not None
        self._space, self._dtype, self._shape = space, space.dtype.name, space.shape
        if isinstance(space, spaces.Box):
            self._ranges = box_ranges(space)
        elif isinstance(space, MASKABLE):
            self._groups = choice_groups(space)

    def __call__(self, scores: Any, xp: ModuleType = np, masks: Any = None) -> Any:
        space = self._space
        if isinstance(space, MASKABLE):
            actions = self._choose(scores, xp, masks)
        elif isinstance(space, spaces.Box):
            rule = box_rule(xp.where, lambda x, low, high: xp.minimum(xp.maximum(x, low), high))
            actions = rule(scores, *map(xp.asarray, self._ranges))
            actions = actions if "float" in self._dtype else actions.round()
        else:
            actions = scores > 0
        return xp.asarray(actions, dtype=getattr(xp, self._dtype)).reshape(-1, *self._shape)

    def _choose(self, scores: Any, xp: ModuleType, masks: Any) -> Any:
        if masks is not None:
            scores = _legal_scores(scores, xp, masks)
        choices = []
        for first, end, low in self._groups:
            choice = scores[:, first:end].argmax(1)
            if masks is not None:
                choice = xp.where(masks[:, first:end].any(1), choice, -1)
            choices.append(choice + low)
        return choices[0] if len(choices) == 1 else xp.stack(choices, 1)

    def for_envs(self, scores: Any, masks: Any = None) -> Any:
        """A sequence of actions, each of the type that `env.step` expects."""
        if masks is not None:
            scores = _legal_scores(scores, np, require_legal(self._space, masks))
        if self._shape:
            return self(scores)
        if isinstance(self._space, spaces.Discrete):
            start = int(self._space.start)
            return (self(scores) if start else scores.argmax(1)).tolist()
        return [np.asarray(action) for action in self(scores)]


def _legal_scores(scores: Any, xp: ModuleType, masks: Any) -> Any:
    lowest = float(LOWEST_SCORE)
    return xp.where(masks, xp.where(scores > lowest, scores, lowest), -np.inf)


def box_rule(where: Callable[..., Any], clip: Callable[..., Any]) -> Callable[..., Any]:
    """From a score and `box_ranges` to an action, on whatever `where` and `clip` work on."""

    def action(score: Any, middle: Any, half_range: Any, low: Any, high: Any) -> Any:
        is_number = score == score
        return clip(where(is_number, middle + half_range * score, middle), low, high)

    return action


def box_ranges(space: spaces.Box) -> list[Any]:
    """Flat (middle, half_range, low, high), all finite."""
    low, high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
    floating = space.low.dtype.kind == "f"
    infinite = _INFINITE_FLOAT if floating else _INFINITE_INTEGER
    largest = float(np.finfo(space.low.dtype.name).max) if floating else _LARGEST_INTEGER
    bounded = (low > -infinite) & (high < infinite)
    low, high = np.maximum(low, -largest), np.minimum(high, largest)
    middle = np.where(bounded, low / 2 + high / 2, 0)
    half_range = np.where(bounded & (low < high), high / 2 - low / 2, 1)
    precision = np.float32 if space.dtype == np.float32 else np.float64
    return [part.astype(precision) for part in (middle, half_range, low, high)]
