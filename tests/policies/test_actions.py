import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from evosearch.policies.actions import Decoder

LARGEST = np.finfo(np.float32).max
SPACES = [
    spaces.Discrete(3),
    spaces.Discrete(4, start=-2, dtype=np.int8),
    spaces.MultiDiscrete([[2, 3], [1, 4]], start=[[5, -1], [0, 2]]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(np.float32(0.1), np.float32(0.7), (2, 2)),
    spaces.Box(0.1, 0.7, (), np.float64),
    spaces.Box(-3, 3, (2,), np.float16),
    spaces.Box(np.float32([-np.inf, 2, -np.inf, 5]), np.float32([np.inf, np.inf, -1, 5])),
    spaces.Box(-LARGEST, LARGEST, (2,)),
    spaces.Box(0, 255, (3,), np.uint8),
    spaces.Box(-np.inf, np.inf, (2,), np.int64),
    spaces.Box(-np.inf, np.inf, (2,), np.int32),
    spaces.Box(0, 1, (2,), np.bool_),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("space", SPACES, ids=str)
@given(data=st.data())
def test_any_scores_give_the_same_legal_actions_in_numpy_and_torch(space, data):
    scores = data.draw(arrays(np.float32, (2, spaces.flatdim(space)), elements=st.floats(width=32)))
    decoder = Decoder(space)
    actions = decoder.for_envs(scores)
    assert all(space.contains(action) and np.isfinite(action).all() for action in actions)
    in_torch = decoder(torch.from_numpy(scores), torch).numpy()
    assert in_torch.dtype == space.dtype
    np.testing.assert_array_equal(in_torch, actions)


@pytest.mark.parametrize(
    ("space", "scores", "action"),
    [
        (spaces.Discrete(3, start=7), [1, 5, 5], 8),
        (spaces.MultiDiscrete([2, 3], start=[1, 0]), [0, 1, 3, 0, 2], [2, 0]),
        (spaces.MultiBinary(3), [0, 0.1, -1], [0, 1, 0]),
        (spaces.Box(0, 8, (4,)), [-3, 0.5, 1, np.nan], [0, 6, 8, 4]),
        (spaces.Box(0, np.inf, (2,)), [-3, 40], [0, 40]),
        (spaces.Box(-LARGEST, LARGEST, (1,)), [2], [2]),
        (spaces.Box(0, 10, (2,), np.int32), [0.15, -0.15], [6, 4]),
    ],
)
def test_scores_mean_what_the_manual_says(space, scores, action):
    np.testing.assert_array_equal(Decoder(space).for_envs(np.float32([scores]))[0], action)
