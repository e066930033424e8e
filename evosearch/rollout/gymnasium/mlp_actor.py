"""Inference for an Mlp in one compiled call a step.

An env's step leaves the caches cold, and then each NumPy call costs several microseconds.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numba import types

from evosearch.core.arrays import Floats, Integers
from evosearch.jit.cache import compile_cached
from evosearch.policies.actions import Decoder, box_ranges
from evosearch.policies.masks import LOWEST_SCORE, Mask, NoLegalActionError, choice_groups
from evosearch.policies.mlp import Mlp
from evosearch.policies.normaliser import Normaliser
from evosearch.rollout.gymnasium.actor import Act
from evosearch.rollout.mlp_kernel import box_action, forward_one, read_only


class MlpActor:
    def __init__(self, mlp: Mlp) -> None:
        self._sizes, self._relu = np.array(mlp.sizes), mlp.activation == "relu"
        self._neurons = np.empty(sum(mlp.sizes), np.float32)
        self._outputs = mlp.output_size
        self._space = space = mlp.action_space
        self._decode: Any
        # The commonest continuous actions leave the kernel ready for the env.
        if isinstance(space, Box) and space.dtype == np.float32 and len(space.shape) == 1:
            self._ranges, self._decode = np.array(box_ranges(space)), np.ndarray.copy
        else:
            self._ranges, self._decode = np.empty((0, 0), np.float32), Decoder(space).for_envs

    def playing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def start(self, weights: Floats, members: Integers, normaliser: Normaliser) -> Act:
        kernel, decode = _kernel(), self._decode
        affine = np.array([normaliser.mean, normaliser.scale], np.float32)
        constants = weights, self._sizes, self._relu, affine, self._ranges, self._neurons
        playing, outputs = members, np.empty((len(members), self._outputs), np.float32)
        choose: Callable[[Floats, Mask], Any] | None = None

        def act(observations: Floats, live: list[int], masks: Mask | None = None) -> Any:
            nonlocal playing, outputs, choose
            if len(live) != len(playing):
                playing, outputs = members[live], outputs[: len(live)]
            kernel(*constants, playing, observations, outputs)
            if masks is None:
                return decode(outputs)
            choose = choose or _legal_chooser(self._space, len(members))
            return choose(outputs, masks)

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
    return compile_cached(
        infer, *constants, types.float32[::1], integers, matrix, matrix, is_bare=True
    )


def _legal_chooser(space: Any, most_rows: int) -> Callable[[Floats, Mask], Any]:
    """As `Decoder.for_envs` with masks, in a tenth of its time."""
    kernel, groups = _choosing_kernel(), np.array(choice_groups(space), np.int64)
    choices, shape = np.empty(most_rows * len(groups), np.int64), space.shape

    def choose(scores: Floats, masks: Mask) -> Any:
        if not kernel(scores, masks, groups, choices):
            raise NoLegalActionError("A mask leaves no legal action.")
        actions = choices.astype(space.dtype).reshape(-1, *shape) if shape else choices.tolist()
        return actions[: len(scores)]

    return choose


@cache
def _choosing_kernel() -> Any:
    def choose_legally(scores: Floats, masks: Mask, groups: Integers, choices: Integers) -> bool:
        """False if some choice has no legal value."""
        for row in range(len(scores)):
            for group in range(len(groups)):
                first, best, highest = groups[group, 0], -1, np.float32(-np.inf)
                for i in range(first, groups[group, 1]):
                    score = scores[row, i] if scores[row, i] > LOWEST_SCORE else LOWEST_SCORE
                    if masks[row, i] and score > highest:
                        best, highest = i, score
                if best < 0:
                    return False
                choices[row * len(groups) + group] = groups[group, 2] + best - first
        return True

    matrices = (kind[:, ::1] for kind in (types.float32, types.boolean, types.int64))
    return compile_cached(choose_legally, *matrices, types.int64[::1], is_bare=True)
