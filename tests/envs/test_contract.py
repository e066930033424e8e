"""Envs that break Gymnasium's interface, early or late."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import ClipReward, TimeLimit
from hypothesis import given
from hypothesis import strategies as st
from unusual_envs import Lamp, tiny

from evosearch.envs.contract import Contract
from evosearch.errors import UserError
from evosearch.training import experiment

PAIR = spaces.Box(0, 1, (2,))
LEAVES = [
    *(PAIR, spaces.Box(-1, 1, (2, 3), np.float64), spaces.Box(0, 9, (), np.uint8)),
    *(spaces.Discrete(4, start=-2), spaces.MultiBinary([2, 2]), spaces.Text(3)),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, -1], [5, 0]]),
    spaces.OneOf([spaces.Discrete(2), PAIR]),
]
SPACES = st.recursive(
    st.sampled_from(LEAVES),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("cab"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=6,
)


@given(SPACES, st.integers(0, 99))
def test_observations_flatten_as_in_gymnasium(space, seed):
    space.seed(seed)
    observation = space.sample()
    flat = Contract(space).observation(observation, 1)
    np.testing.assert_array_equal(flat, spaces.flatten(space, observation))


@pytest.mark.parametrize(
    ("space", "value", "words"),
    [
        (spaces.Discrete(3), -1, "observation is -1"),
        (spaces.Discrete(3, start=1), 4, "is 4"),
        (spaces.Discrete(3), 0.5, "is 0.5"),
        (spaces.Discrete(3), np.nan, "is nan"),
        (spaces.MultiDiscrete([2, 3]), [2, 0], r"is \[2, 0\]"),
        (spaces.MultiDiscrete([2, 3]), [1], r"is \[1\]"),
        (spaces.MultiBinary(2), [1, 2], r"is \[1, 2\]"),
        (PAIR, None, "is None"),
        (PAIR, ["a", "b"], r"is \['a', 'b'\]"),
        (spaces.Tuple([PAIR, PAIR]), ([0, 0],), "observation is"),
        (spaces.Dict(a=PAIR, b=PAIR), {"a": [0, 0]}, "no key 'b'"),
        (spaces.Dict(a=spaces.Tuple([PAIR])), {"a": ([0, 0, 0],)}, r"observation\['a'\]\[0\] is"),
        (spaces.Dict(a=spaces.Box(0, 1, (2, 3))), {"a": np.zeros((3, 2))}, r"shape \(3, 2\)"),
        (spaces.Text(2), "long", "is 'long'"),
    ],
)
def test_a_value_outside_its_space_is_named(space, value, words):
    with pytest.raises(UserError, match=f"At step 7, .*{words}"):
        Contract(space).observation(value, 7)


class Spoilt(Lamp):
    """One part of what step number `at` returns is replaced, but never in the first check."""

    def __init__(self, part, value, at=3):
        super().__init__()
        self.part, self.value, self.at = part, value, at

    def step(self, action):
        returned = list(super().step(action))
        if self.age == self.at and self.np_random_seed > 99:
            returned[self.part] = self.value
        return tuple(returned)


@pytest.mark.parametrize(
    ("part", "value", "at", "words"),
    [
        (0, np.zeros(1), 3, r"step 3.*shape \(1,\)"),
        (0, 0.5, 3, "step 3.*is 0.5"),
        (0, np.zeros((1, 2)), 3, r"step 3.*shape \(1, 2\)"),
        (0, np.zeros(3), 5, r"step 5.*shape \(3,\)"),
        (1, np.ones(2), 3, r"step 3.*reward should be one number, not array\(\[1., 1.\]\)"),
        (1, None, 5, "step 5.*reward.*None"),
        (2, np.zeros(2, bool), 3, "step 3.*terminated"),
        (slice(2, 4), [False], 3, "step 3.*shimmy"),
    ],
)
def test_a_late_fault_is_named_with_its_step(part, value, at, words):
    with pytest.raises(UserError, match=words):
        experiment.run(tiny(partial(Spoilt, part, value, at)))


@pytest.mark.filterwarnings("ignore:Conversion of an array")
@pytest.mark.parametrize(
    ("part", "value", "earned"),
    [(1, np.array([3.0]), 7), (1, np.array([[3]]), 7), (0, np.float32([-5, 9]), 5), (0, [0, 1], 5)],
)
def test_one_number_is_a_reward_and_a_box_may_be_exceeded(part, value, earned):
    assert experiment.run(tiny(partial(Spoilt, part, value))).test_return == earned


class OneFlag(Lamp):
    def step(self, action):
        observation, reward, done, _, info = super().step(action)
        return observation, reward, done, info


class NoSeed(Lamp):
    def reset(self):
        return super().reset()[0]


GymEnv = type("Env", (), {"__module__": "gym.core"})
Legacy = type("Legacy", (GymEnv,), {})
GymLimit = type("TimeLimit", (GymEnv,), {"__module__": "gym.wrappers.time_limit"})
GymBox = type("Box", (), {"__module__": "gym.spaces.box"})


@pytest.mark.parametrize(
    "env",
    [
        OneFlag,
        lambda: TimeLimit(OneFlag(), 9),
        lambda: ClipReward(OneFlag(), 0, 1),
        NoSeed,
        lambda: ClipReward(NoSeed(), 0, 1),
        lambda: GymLimit(),
        "Legacy-v0",
        type("Mixed", (Lamp,), {"action_space": GymBox()}),
    ],
)
def test_the_old_gym_interface_is_named_with_shimmy(env, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Legacy-v0", Legacy)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(UserError, match=r"old gym.*shimmy"):
        experiment.check(tiny(env))
