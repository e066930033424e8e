"""The built-in networks as torch modules. Both take flat observations."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}


def perceptron(sizes: Sequence[int], activation: str) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), _ACTIVATIONS[activation]()]
    return nn.Sequential(*layers[:-1])


class Gru(nn.Module):
    """Stacked GRU cells and a linear output, initialised as an Mlp is."""

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.widths = list(hidden)
        self.cells = nn.ModuleList(_Cell(*sizes) for sizes in pairwise([inputs, *hidden]))
        self.output = nn.Linear(hidden[-1], outputs)
        for name, weight in self.named_parameters():
            if name.startswith("cells") and weight.ndim == 2:
                nn.init.normal_(weight, std=weight.shape[1] ** -0.5)
            else:
                nn.init.zeros_(weight)

    def initial_state(self) -> Tensor:
        return torch.zeros(sum(self.widths))

    def forward(self, signal: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        states = []
        for cell, own_state in zip(self.cells, torch.split(state, self.widths, 1), strict=True):
            signal = cell(signal, own_state)
            states.append(signal)
        return self.output(signal), torch.cat(states, 1)


class _Cell(nn.Module):
    """The equations of nn.GRUCell, whose own kernel `vmap` cannot batch."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(inputs, 3 * width)
        self.from_state = nn.Linear(width, 3 * width)

    def forward(self, signal: Tensor, state: Tensor) -> Tensor:
        fresh, recalled = self.from_input(signal), self.from_state(state)
        reset, update, _ = torch.sigmoid(fresh + recalled).chunk(3, 1)
        candidate = torch.tanh(fresh.chunk(3, 1)[2] + reset * recalled.chunk(3, 1)[2])
        return candidate + update * (state - candidate)
