"""Torch modules such as users bring."""

import torch
from gymnasium.spaces import flatdim
from torch import nn


class Conv(nn.Module):
    """Has a frozen layer, buffers, dropout, and a random tensor that torch does not track."""

    def __init__(self, observation_space, action_space, channels=2):
        super().__init__()
        self.eyes = nn.Conv2d(observation_space.shape[0], channels, 3).requires_grad_(False)
        self.head = nn.Sequential(
            nn.BatchNorm2d(channels),
            nn.Dropout(0.5),
            nn.Flatten(),
            nn.LazyLinear(flatdim(action_space)),
        )
        self.register_buffer("gain", torch.rand(()))
        self.offset = torch.randn(flatdim(action_space))

    def forward(self, images):
        return self.head(self.eyes(images)) * self.gain + self.offset


class Plain(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = nn.Linear(flatdim(observation_space), flatdim(action_space))

    def forward(self, observations):
        return self.layer(observations)


class Branching(Plain):
    def forward(self, observations):
        return self.layer(observations if observations.sum() > 0 else -observations)


class Tied(Plain):
    """Uses one layer twice, and shares its weight with another."""

    def __init__(self, observation_space, action_space):
        super().__init__(observation_space, action_space)
        size = flatdim(observation_space)
        twice, sharing = nn.Linear(size, size), nn.Linear(size, size)
        sharing.weight = twice.weight
        self.layer = nn.Sequential(twice, nn.Tanh(), twice, sharing, self.layer)


class Leaky(Plain):
    total = 0

    def forward(self, observations):
        self.total = self.total + observations
        return self.layer(self.total)


class Stateful(Leaky):
    def reset(self):
        self.total = 0


class LearnedStart(Plain):
    def __init__(self, observation_space, action_space):
        super().__init__(observation_space, action_space)
        self.start = nn.Parameter(torch.zeros(flatdim(observation_space)))

    def initial_state(self):
        return self.start

    def forward(self, observations, state):
        return self.layer(state), state + observations


class Parts(Plain):
    def forward(self, observations):
        grid, (choice, bits) = observations["grid"], observations["rest"]
        assert grid.shape[1:] == (2, 2)
        return self.layer(torch.cat([grid.flatten(1), choice, bits], 1))


class Priced(nn.Module):
    """Reads a dict, and adds its mask to the scores."""

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = nn.Linear(observation_space["price"].shape[0], flatdim(action_space))

    def forward(self, observations):
        return self.layer(observations["price"]) + observations["mask"]
