"""A convolutional policy whose first layer stays as it was built."""

from torch import nn


class ConvNet(nn.Module):
    def __init__(self, observation_space, action_space, channels=4):
        super().__init__()
        planes, height, width = observation_space.shape
        self.columns = nn.Conv2d(planes, channels, (height, 1)).requires_grad_(False)
        self.head = nn.Linear(channels * width, int(action_space.n))

    def forward(self, screens):
        """One score for each action, for each screen of the batch."""
        return self.head(self.columns(screens).tanh().flatten(1))
