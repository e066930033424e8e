"""A trained policy as one ONNX file, from raw observations to legal actions."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from evosearch.errors import UserError
from evosearch.policies.masks import MASKABLE, choice_groups
from evosearch.policies.saved import SavedPolicy
from evosearch.policies.spaces import SHAPED, Space, to_json
from evosearch.policies.torch_policy import Policy, to_module

_OPSET = 18  # the lowest that torch writes without converting, so the most runtimes read it
_EXAMPLE_BATCH = 2  # With one row, the graph would take no other batch size.


def write_onnx(saved: SavedPolicy, path: str | Path) -> None:
    """For `policy=module` this imports and calls the `_target_` that the policy names."""
    policy = to_module(saved)
    if policy.scorer.stateful:
        raise UserError(
            "A network that keeps its memory in its own attributes cannot be written as ONNX. "
            "Give it initial_state() in place of reset()."
        )
    graph = _Graph(policy)
    names, examples = zip(*graph.examples(), strict=True)
    try:
        with _quiet():
            program = torch.onnx.export(
                graph.eval(),
                (examples,),
                input_names=names,
                output_names=["action", "next_memory"][: 1 + policy.recurrent],
                dynamic_shapes=(({0: "batch"},) * len(examples),),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0][:200]
        raise UserError(
            "The network cannot be written as ONNX, since torch's exporter failed on it "
            f"({type(cause).__name__}: {reason})."
        ) from error
    assert program is not None
    if any(value.shape and value.shape.is_static(0) for value in program.model.graph.inputs):
        raise UserError("The network cannot be written as ONNX: it works for one batch size only.")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Tracebacks, with the paths and source of this machine.
    program.model.metadata_props.update(
        observation_space=json.dumps(to_json(saved.observation_space)),
        action_space=json.dumps(to_json(saved.action_space)),
        weights_sha256=saved.sha256,
    )
    program.save(path, external_data=False)


class _Graph(nn.Module):
    """Takes each part of an observation as the env gives it, and holds the first memory itself."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self._leaves = list(_leaves(policy.observation_space, "observation"))

    def examples(self) -> Iterator[tuple[str, Tensor]]:
        for name, space in self._leaves:
            shape = space.shape if isinstance(space, SHAPED + MASKABLE) else [spaces.flatdim(space)]
            dtype = torch.int64 if isinstance(space, MASKABLE) else torch.float32
            yield name, torch.zeros(_EXAMPLE_BATCH, *shape or (), dtype=dtype)
        if self.policy.masked:
            yield "mask", self.policy.example_mask(_EXAMPLE_BATCH)
        if self.policy.recurrent:
            yield "memory", self.policy.initial_memory(_EXAMPLE_BATCH).detach()
            yield "episode_start", torch.zeros(_EXAMPLE_BATCH, dtype=torch.bool)

    def forward(self, inputs: tuple[Tensor, ...]) -> Any:
        policy, rest = self.policy, iter(inputs)
        flat = torch.cat([_flat(space, next(rest)) for _, space in self._leaves], 1)
        mask = next(rest) if policy.masked else None
        if not policy.recurrent:
            return policy(flat, mask=mask)
        memory, starts = rest
        starts = starts.reshape(-1, *[1] * (memory.ndim - 1))
        return policy(flat, torch.where(starts, policy.initial_memory(1), memory), mask)


def _leaves(space: Space, name: str) -> Iterator[tuple[str, Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, f"{name}.{key}")
    else:
        yield name, space


def _flat(space: Space, batch: Tensor) -> Tensor:
    """As `gymnasium.spaces.flatten` gives."""
    rows = batch.reshape(batch.shape[0], -1)
    if not isinstance(space, MASKABLE):
        return rows
    groups = choice_groups(space)
    owners = np.repeat(np.arange(len(groups)), [end - first for first, end, _ in groups])
    values = np.concatenate([low + np.arange(end - first) for first, end, low in groups])
    return (rows.index_select(1, torch.tensor(owners)) == torch.tensor(values)).float()


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's notices are about its own workings, such as that torchvision is missing."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
