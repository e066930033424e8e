"""A saved policy on another env: refused where its numbers would mean something else."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Text, Tuple

import evosearch
from evosearch.errors import UserError
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.policies.saved import SavedPolicy
from evosearch.settings.run import PolicySettings
from evosearch.training import experiment

ONE, TWO, THREE = (Box(-1, 1, (size,)) for size in (1, 2, 3))
LARGEST = np.finfo(np.float32).max


@pytest.fixture
def load(tmp_path):
    def through_a_file(role, then, now):
        first, second = (
            build_network(PolicySettings(name="linear"), *pair, 0)
            for pair in (
                (space, TWO) if role == "observation" else (TWO, space) for space in (then, now)
            )
        )
        normaliser = Normaliser.identity(first.observation_size)
        first.save(np.arange(first.size), normaliser).write(tmp_path / "policy")
        return second.load(SavedPolicy.read(tmp_path / "policy"))[0]

    return through_a_file


@pytest.mark.parametrize(
    ("role", "then", "now", "message"),
    [
        ("observation", Dict(a=ONE, b=TWO), Dict(a=ONE, c=TWO), r"\['a', 'b'\], .* \['a', 'c'\]"),
        ("observation", Dict(a=ONE, b=ONE), Dict([("b", ONE), ("a", ONE)]), "in that order"),
        ("observation", Dict(a=ONE, b=TWO), Dict(a=TWO, b=ONE), r"observation\['a'\] was Box"),
        (
            "observation",
            Tuple([ONE, Dict(x=TWO)]),
            Tuple([ONE, Dict(x=Discrete(2))]),
            r"\[1\]\['x'\]",
        ),
        ("observation", Tuple([ONE, TWO]), Tuple([THREE]), "was Tuple"),
        ("observation", Tuple([ONE, ONE]), OneOf([ONE, ONE]), "now OneOf"),
        ("observation", Dict(a=THREE), THREE, "was Dict.* now Box"),
        ("observation", Box(0, 1, (2, 3)), Box(0, 1, (3, 2)), r"\(2, 3\).*\(3, 2\)"),
        ("observation", Discrete(3), THREE, r"Discrete\(3\), and is now Box"),
        ("observation", Discrete(3), Discrete(3, start=1), "start=1"),
        ("observation", MultiDiscrete([2, 3]), MultiDiscrete([3, 2]), r"\[2 3\].*\[3 2\]"),
        ("observation", Box(0, 255, (2,), np.uint8), Box(0, 1, (2,)), "uint8.*float32"),
        ("observation", Text(2, charset="ab"), Text(2, charset="ac"), "ab.*ac"),
        ("action", Discrete(3), Discrete(3, start=-1), "the action was .*start=-1"),
        ("action", MultiDiscrete([2, 2]), MultiDiscrete([2, 2], start=[0, 1]), "start"),
        ("action", MultiBinary(2), Discrete(2), "MultiBinary"),
        ("action", TWO, Box(-2, 2, (2,)), r"-1\.0, 1\.0.*-2\.0, 2\.0"),
        ("action", Box(0, 1e-9, (2,)), Box(0, 2e-9, (2,)), "2e-09"),
        ("action", TWO, Box(-1, 1, (2,), np.int64), "int64"),
    ],
)
def test_spaces_that_only_look_alike_are_refused(load, role, then, now, message):
    with pytest.raises(UserError, match=f"does not fit this env.*{message}"):
        load(role, then, now)


@pytest.mark.parametrize(
    ("role", "then", "now"),
    [
        ("observation", Dict(a=TWO), Dict(a=Box(-9, np.inf, (2,), np.float64))),
        ("observation", Box(0, 5, (2,), np.int32), Box(0, 9, (2,), np.int64)),
        ("observation", Box(0, 5, (2,), np.int32), Box(0, 5, (2,))),
        ("observation", OneOf([ONE, Text(2)]), OneOf([ONE, Text(2, min_length=0)])),
        ("observation", MultiBinary(2), MultiBinary([2])),
        ("action", Discrete(3), Discrete(3, dtype=np.int8)),
        ("action", Box(-0.1, 0.7, (2,)), Box(-0.1, 0.7, (2,), np.float64)),
        ("action", Box(-np.inf, np.inf, (2,)), Box(-LARGEST, LARGEST, (2,))),
    ],
)
def test_harmless_differences_are_accepted(load, role, then, now):
    assert load(role, then, now)[:3].tolist() == [0, 1, 2]


class Keyed(gymnasium.Env):
    action_space = Discrete(2)

    def __init__(self, keys="ab", limit=1.0):
        self.observation_space = Dict([(key, Box(-limit, limit, (1,))) for key in keys])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = dict(zip("ab", np.float32(self.np_random.uniform(-1, 1, (2, 1))), strict=True))
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == (self.seen["a"][0] > 0)), True, False, {}


def test_evaluate_and_init_refuse_another_order_of_keys_but_not_other_bounds(tmp_path):
    short = ("budget.generations=6", "switchover=0", "workers=1", "policy=linear")
    run = evosearch.train(*short, "nes.race_share=0.5", env=Keyed)
    run.save(file := tmp_path / "policy.safetensors")
    settings, policy = run.result.settings, run.result.policy
    wider = settings.replace({"env.kwargs.limit": 7.0})
    assert experiment.evaluate(wider, policy, 50, 0).mean() > 0.9
    with pytest.raises(UserError, match="in that order"):
        experiment.evaluate(settings.replace({"env.kwargs.keys": "ba"}), policy, 50, 0)
    with pytest.raises(UserError, match=r"init=.*in that order"):
        evosearch.train(*short, "+env.kwargs.keys=ba", env=Keyed, init=file)
