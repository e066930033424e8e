"""Reading an env's action masks, from `info["action_mask"]` or from `action_masks()`."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import StickyAction

from evosearch.envs.making import Env, layers
from evosearch.errors import UserError
from evosearch.policies.masks import MASKABLE, Mask, NoLegalActionError, choice_groups, flat_mask

KEY, METHOD = "action_mask", "action_masks"
TO_IGNORE = "To ignore the mask, set env.action_masks=false."


class Masks:
    """Read one only when an action is due: an episode's last state may allow none."""

    def __init__(self, env: Env, obeyed: bool = True) -> None:
        self._space = env.action_space
        self._obeyed = obeyed and isinstance(self._space, MASKABLE)
        owner = next((each for each in layers(env) if callable(getattr(each, METHOD, None))), None)
        self._method: Callable[[], Any] | None = getattr(owner, METHOD, None)
        # A wrapper that has the method means it to replace the mask of the env inside.
        self._prefers_method = isinstance(owner, gymnasium.Wrapper)
        self._translator = _translator(env)

    def source(self, info: Any) -> Callable[[Any], Any]:
        """From an info like this one to the unchecked mask. It raises KeyError if there is none."""
        if (method := self._method) and (self._prefers_method or not _has_key(info)):
            return lambda _: method()
        return itemgetter(KEY)

    def read(self, info: Any, step: int | None = None) -> Mask | None:
        """`info` is that step's, and the reset is step 0. None allows every action."""
        has_mask = self._obeyed and (self._method or _has_key(info))
        if not has_mask or (given := self.source(info)(info)) is None:
            return None
        if self._translator:
            raise UserError(
                f"The wrapper {self._translator} changes the actions, but the action mask is still "
                f"that of the env inside it. Give it, or a wrapper around it, a method {METHOD}(). "
                f"{TO_IGNORE}"
            )
        when = {None: "The", 0: "At reset, the"}.get(step, f"After step {step}, the")
        try:
            return flat_mask(self._space, given, f"{when} env's action mask")
        except NoLegalActionError as error:
            raise UserError(
                f"{error} End the episode there, or allow an action that does nothing."
            ) from None
        except UserError as error:
            raise UserError(f"{error} {TO_IGNORE}") from None

    def as_batch(self, info: Any, step: int | None = None) -> Mask | None:
        mask = self.read(info, step)
        return None if mask is None else mask[None]

    def nearest(self, action: Any, mask: Mask | None) -> Any:
        """The action, with each illegal choice replaced by the next legal one, counting round."""
        if mask is None:
            return action
        choices = np.array(action)
        for index, (first, end, low) in enumerate(choice_groups(self._space)):
            if not mask[first + (chosen := choices.flat[index] - low)]:
                legal = np.flatnonzero(mask[first:end])
                choices.flat[index] = low + legal[np.searchsorted(legal, chosen) % len(legal)]
        return choices[()]


def _translator(env: Env) -> str | None:
    """The name of a wrapper that changes actions, outside every layer that may give a mask."""
    for layer in layers(env):
        home = str(getattr(layer.reset, "__module__", ""))
        if hasattr(layer, METHOD) or not home.startswith("gymnasium."):  # It may write to `info`.
            break
        if isinstance(layer, gymnasium.ActionWrapper) and not isinstance(layer, StickyAction):
            return type(layer).__name__
    return None


def _has_key(info: Any) -> bool:
    return isinstance(info, dict) and KEY in info
