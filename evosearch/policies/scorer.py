"""One calling convention for every torch network, whatever its inputs and its memory."""

import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from evosearch.core.arrays import Floats
from evosearch.policies.spaces import SHAPED, Space


class Scorer(nn.Module):
    """(flat normalised observations, memory) -> (scores, memory), with the batch first in each.

    The network gets observations in the shape of `space`, or flat when that is None.
    """

    def __init__(self, network: nn.Module, space: Space | None = None) -> None:
        super().__init__()
        self.network = network
        self._space = space
        self.recurrent = hasattr(network, "initial_state")
        self.stateful = callable(getattr(network, "reset", None))
        """Whether the network keeps an episode's memory in attributes of its own."""
        self.float().eval()

    def forward(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        observations = inputs if self._space is None else shaped(self._space, inputs)
        if self.recurrent:
            scores, memory = self.network(observations, memory)
        else:
            scores = self.network(observations)
        return scores.reshape(inputs.shape[0], -1), memory

    def initial_memory(self, batch: int) -> Tensor:
        network: Any = self.network
        first: Tensor = network.initial_state() if self.recurrent else torch.zeros(0)
        return first.expand(batch, *first.shape).clone()

    def reset(self) -> None:
        network: Any = self.network
        if self.stateful:
            network.reset()

    def evolving(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def frozen(self) -> dict[str, Tensor]:
        weights = self.network.named_parameters()
        fixed = {name: weight for name, weight in weights if not weight.requires_grad}
        return fixed | dict(self.network.named_buffers())

    def weights(self) -> Floats:
        return np.concatenate([w.detach().numpy().ravel() for w in self.evolving().values()])

    def split(self, weights: Tensor) -> dict[str, Tensor]:
        """Name the parts of flat `weights`, keeping any leading axes."""
        evolving = self.evolving()
        parts = torch.split(weights, [weight.numel() for weight in evolving.values()], -1)
        return {
            name: part.reshape((*weights.shape[:-1], *weight.shape)).contiguous()
            for (name, weight), part in zip(evolving.items(), parts, strict=True)
        }

    def assign(self, weights: Floats) -> None:
        evolving = self.evolving()
        with torch.no_grad():
            for name, part in self.split(torch.tensor(weights)).items():
                evolving[name].copy_(part)

    def across_members(self) -> Callable[..., tuple[Tensor, Tensor]]:
        """(split weights, inputs, memory) -> (scores, memory), where row i has weights i."""
        # Shared weights are tied here, because torch fails to restore a layer used twice.
        names = {weight: name for name, weight in self.evolving().items()}
        slots = {
            slot: names[weight]
            for path, layer in self.named_modules()
            for slot, weight in layer.named_parameters(path, recurse=False, remove_duplicate=False)
            if weight.requires_grad
        }

        def one(weights: dict[str, Tensor], inputs: Tensor, memory: Tensor) -> Any:
            filled = {slot: weights[name] for slot, name in slots.items()}
            scores, memory = torch.func.functional_call(
                self, filled, (inputs[None], memory[None]), tie_weights=False
            )
            return scores[0], memory[0]

        return torch.func.vmap(one)


def shaped(space: Space, flat: Tensor) -> Any:
    """Arrays get their shape back, and dicts and tuples their parts. Choices stay one-hot."""
    if isinstance(space, SHAPED) and space.shape:
        return flat.reshape(-1, *space.shape)
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return flat
    parts = _parts(space)
    columns = torch.split(flat, [spaces.flatdim(part) for part in parts], 1)
    values = tuple(map(shaped, parts, columns))
    return (
        dict(zip(space.keys(), values, strict=True)) if isinstance(space, spaces.Dict) else values
    )


def example_input(space: Space) -> Tensor:
    """A batch of one flat input, in which every flag is set and every choice is one-hot."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return torch.cat([torch.ones(1, 0), *map(example_input, _parts(space))], 1)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return torch.tensor(spaces.flatten(space, space.start), dtype=torch.float32)[None]
    return torch.ones(1, spaces.flatdim(space))


def _parts(space: Any) -> list[Space]:
    return list(space.values() if isinstance(space, spaces.Dict) else space)


@contextmanager
def exact_inference() -> Iterator[None]:
    """No gradients, and one thread, because the number of threads changes a sum's last bits."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")  # from vmap
            yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators that a constructor may draw from, and then put them back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        with torch.random.fork_rng(devices=[]), exact_inference():
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
