"""Inference for an Mlp in one compiled call a step.

An env's step leaves the caches cold, and then each NumPy call costs several microseconds.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numba import types

from evosearch.core.arrays import Floats, Integers
from evosearch.jit.cache import compile_cached
from evosearch.policies.actions import Decoder, box_ranges
from evosearch.policies.masks import LOWEST_SCORE, MASKABLE, Mask, NoLegalActionError, choice_groups
from evosearch.policies.mlp import Mlp
from evosearch.policies.normaliser import Normaliser
from evosearch.rollout.gymnasium.actor import Act
from evosearch.rollout.mlp_kernel import box_action, forward_one, read_only


class MlpActor:
    def __init__(self, mlp: Mlp) -> None:
        self._sizes, self._relu = np.array(mlp.sizes), mlp.activation == "relu"
        self._neurons = np.empty(sum(mlp.sizes), np.float32)
        self._outputs = mlp.output_size
        space = mlp.action_space
        self._decode: Any
        # The commonest continuous actions leave the kernel ready for the env.
        if isinstance(space, Box) and space.dtype == np.float32 and len(space.shape) == 1:
            self._ranges, self._decode = np.array(box_ranges(space)), np.ndarray.copy
        else:
            self._ranges, self._decode = np.empty((0, 0), np.float32), Decoder(space).for_envs
        self._groups = np.array(choice_groups(space)) if isinstance(space, MASKABLE) else None

    def playing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def start(self, weights: Floats, members: Integers, normaliser: Normaliser) -> Act:
        kernel, decode = _kernel(), self._decode
        affine = np.array([normaliser.mean, normaliser.scale], np.float32)
        constants = weights, self._sizes, self._relu, affine, self._ranges, self._neurons
        playing, outputs = members, np.empty((len(members), self._outputs), np.float32)

        def act(observations: Floats, live: list[int], masks: Mask | None = None) -> Any:
            nonlocal playing, outputs
            if len(live) != len(playing):
                playing, outputs = members[live], outputs[: len(live)]
            kernel(*constants, playing, observations, outputs)
            if masks is not None and not _forbid()(outputs, masks, self._groups):
                raise NoLegalActionError("A mask leaves no legal action.")
            return decode(outputs)

        return act


@cache
def _kernel() -> Any:
    def infer(
        weights: Floats,
        sizes: Integers,
        relu: bool,
        affine: Floats,
        ranges: Floats,
        neurons: Floats,
        members: Integers,
        observations: Floats,
        outputs: Floats,
    ) -> None:
        for row in range(len(members)):
            for i in range(sizes[0]):
                neurons[i] = (observations[row, i] - affine[0, i]) * affine[1, i]
            forward_one(weights[members[row]], sizes, relu, neurons)
            for i in range(sizes[-1]):
                x = neurons[len(neurons) - sizes[-1] + i]
                if len(ranges):
                    x = box_action(x, ranges[0, i], ranges[1, i], ranges[2, i], ranges[3, i])
                outputs[row, i] = x

    integers, matrix = types.int64[::1], types.float32[:, ::1]
    constants = read_only(types.float32, 2), integers, types.boolean, matrix, matrix
    return compile_cached(infer, *constants, types.float32[::1], integers, matrix, matrix)


@cache
def _forbid() -> Any:
    def forbid(scores: Floats, masks: Mask, groups: Integers) -> bool:
        """Lowers the scores as `Decoder` does. True if every choice has a legal value."""
        for row in range(len(scores)):
            for group in range(len(groups)):
                has_legal = False
                for i in range(groups[group, 0], groups[group, 1]):
                    score = scores[row, i] if scores[row, i] > LOWEST_SCORE else LOWEST_SCORE
                    scores[row, i] = score if masks[row, i] else -np.inf
                    has_legal |= masks[row, i]
                if not has_legal:
                    return False
        return True

    return compile_cached(forbid, types.float32[:, ::1], types.boolean[:, ::1], types.int64[:, ::1])
