"""The action masks of episodes that advance together, read at little cost for each step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim

from evosearch.core.arrays import Floats
from evosearch.envs.making import Env
from evosearch.envs.masks import TO_IGNORE, Masks
from evosearch.errors import UserError
from evosearch.policies.masks import NoLegalActionError
from evosearch.rollout.gymnasium.actor import Act


def obeying(act: Act, envs: Sequence[Env], infos: list[Any]) -> Act:
    """`infos` holds each env's latest. The check at the start has looked at the masks' values."""
    readers, size = [Masks(env) for env in envs], flatdim(envs[0].action_space)
    sources = [reader.source(info) for reader, info in zip(readers, infos, strict=True)]
    masks = np.empty((len(envs), size), bool)
    rows, step = list(masks), -1  # Views cost time to make.

    def act_legally(observations: Floats, live: list[int], _: object = None) -> Any:
        nonlocal masks, step
        step += 1
        if len(live) != len(masks):
            masks = masks[: len(live)]
        for row, episode in zip(rows, live):  # noqa: B905 (keywords are slow)
            try:
                mask = sources[episode](infos[episode])
                if len(mask) == size:
                    row[...] = mask
                else:  # It has a part for each choice.
                    np.concatenate(mask, out=row, casting="unsafe")
            except (KeyError, TypeError, ValueError):  # `read` copes, or says what is wrong.
                mask = readers[episode].read(infos[episode], step)
                row[...] = True if mask is None else mask
        try:
            return act(observations, live, masks)
        except NoLegalActionError:
            for episode in live:  # for a message that says where
                readers[episode].read(infos[episode], step)
            raise

    return act_legally


def refusing_masks(act: Act, envs: Sequence[Env], infos: list[Any]) -> Act:
    """For an env that showed no mask at the start, though it may in states that take skill."""
    readers = [Masks(env) for env in envs]

    def act_unmasked(observations: Floats, live: list[int], _: object = None) -> Any:
        for episode in live:
            if readers[episode].read(infos[episode]) is not None:
                raise UserError(
                    "The env gave an action mask, but none in the check at the start, so it has "
                    f"trained without them. Give a mask from reset too. {TO_IGNORE}"
                )
        return act(observations, live)

    return act_unmasked
