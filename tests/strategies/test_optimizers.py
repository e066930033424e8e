"""The optimizers against torch and against their definitions."""

import numpy as np
import pytest
import torch

from evosearch.strategies.optimizers import Adam, ClipUp

GRADIENTS = np.random.default_rng(0).normal(1, 2, (30, 9)).astype(np.float32)


@pytest.mark.parametrize("momentum", [0.0, 0.35, 0.9])
def test_adam_steps_as_torchs_does(momentum):
    weights, ours, position = torch.zeros(9), Adam(9, momentum), np.zeros(9)
    theirs = torch.optim.Adam([weights], lr=1, betas=(momentum, 0.999), maximize=True)
    for gradient in GRADIENTS:
        weights.grad = torch.from_numpy(gradient)
        theirs.step()
        position += ours.direction(gradient)
    assert position == pytest.approx(weights.numpy(), abs=1e-3)


def test_clipup_follows_its_paper_with_a_step_size_of_half_the_top_speed():
    ours, velocity, top_speed, clipped = ClipUp(9, 0.9), np.zeros(9), 3, 0
    for gradient in GRADIENTS:
        velocity = 0.9 * velocity + top_speed / 2 * gradient / np.linalg.norm(gradient)
        if np.linalg.norm(velocity) > top_speed:
            velocity, clipped = top_speed * velocity / np.linalg.norm(velocity), clipped + 1
        assert ours.direction(gradient) == pytest.approx(velocity, abs=1e-5)
    assert 0 < clipped < len(GRADIENTS)


def test_clipup_stands_still_without_a_gradient():
    assert not ClipUp(3, 0.9).direction(np.zeros(3, np.float32)).any()
