"""ONNX Runtime, in a process without evosearch or torch, against `policy.act`."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatdim
from own_networks import Branching, Conv, LearnedStart, Stateful
from stored_results import cartpole_settings, random_policy

from evosearch.errors import UserError
from evosearch.policies.onnx_file import write_onnx
from evosearch.policies.torch_policy import to_module

STEPS, EPISODES = 8, 125
BOX, IMAGE = Box(-3, 3, (4,)), Box(0, 3, (1, 5, 5), np.uint8)
NESTED = Dict(at=Discrete(3, start=2), rest=Tuple([BOX, MultiDiscrete([[2, 3]]), MultiBinary(2)]))
OPEN_ENDED = Box(np.float32([-1, 0, -np.inf]), np.float32([3, np.inf, np.inf]))
CASES = {
    "linear": ({"name": "linear"}, NESTED, MultiDiscrete([2, 3], start=[1, -1]), True),
    "mlp": ({"name": "mlp", "hidden": [5, 3], "activation": "relu"}, BOX, OPEN_ENDED, False),
    "integers": ({"name": "mlp", "hidden": [4]}, Discrete(9), Box(-9, 9, (2, 2), np.int16), False),
    "gru": ({"name": "gru", "hidden": [4, 3]}, BOX, Discrete(4, start=-1), True),
    "conv": ({"name": "module", "_target_": Conv}, IMAGE, MultiBinary(3), False),
    "start": ({"name": "module", "_target_": LearnedStart}, BOX, Discrete(3), False),
}

RUNTIME = """
import sys
sys.modules.update(evosearch=None, torch=None)
import numpy as np, onnxruntime

for name in sys.argv[1:]:
    session, given = onnxruntime.InferenceSession(f"{name}.onnx"), dict(np.load(f"{name}.npz"))
    shapes = {each.name: each.shape[1:] for each in session.get_inputs()}
    played = {}
    for size in (1, 125):
        memory, actions = np.zeros((size, *shapes.get("memory", ())), np.float32), []
        for step in range(8):
            inputs = {key: values[:size, step] for key, values in given.items()}
            if "memory" in shapes:
                inputs |= {"memory": memory, "episode_start": np.full(size, step == 0)}
            outputs = session.run(None, inputs)
            memory = outputs[-1]
            actions.append(outputs[0])
        played[str(size)] = np.stack(actions, 1)
    np.savez(f"{name}.played.npz", **played)
"""


def policy_of(keys, observation_space=BOX, action_space=BOX):
    settings = cartpole_settings().replace({"policy": keys})
    return random_policy(settings, observation_space, action_space)


def inputs_of(observation, name="observation"):
    if isinstance(observation, dict | tuple):
        parts = observation.items() if isinstance(observation, dict) else enumerate(observation)
        return {k: v for key, part in parts for k, v in inputs_of(part, f"{name}.{key}").items()}
    return {name: observation if observation.dtype == np.int64 else np.float32(observation)}


def test_onnx_runtime_acts_as_the_policy_does(tmp_path):
    expected, rng = {}, np.random.default_rng(0)
    for name, (keys, observation_space, action_space, masked) in CASES.items():
        saved = replace(policy_of(keys, observation_space, action_space), masked=masked)
        write_onnx(saved, tmp_path / f"{name}.onnx")
        observation_space.seed(0)
        policy, rows, expected[name] = to_module(saved), [], []
        for index in range(EPISODES * STEPS):
            if index % STEPS == 0:
                policy.reset()
            observation, given = observation_space.sample(), {}
            if masked:
                given["mask"] = rng.random(flatdim(action_space)) < 0.5
                given["mask"][[index % 2, -1 - index % 3]] = True
            expected[name].append(policy.act(observation, **given))
            rows.append(inputs_of(observation) | given)
        columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        episodes = {k: v.reshape(EPISODES, STEPS, *v.shape[1:]) for k, v in columns.items()}
        np.savez(tmp_path / f"{name}.npz", **episodes)
    assert len(list(tmp_path.iterdir())) == 2 * len(CASES)
    assert b"own_networks.py" not in (tmp_path / "conv.onnx").read_bytes()

    subprocess.run([sys.executable, "-c", RUNTIME, *CASES], cwd=tmp_path, check=True)
    for name, (_, _, action_space, _) in CASES.items():
        played = np.load(tmp_path / f"{name}.played.npz")
        actions = np.reshape(expected[name], (EPISODES, STEPS, *action_space.shape))
        assert len(np.unique(actions)) > 1, name
        assert played["125"].dtype == action_space.dtype, name
        np.testing.assert_allclose(played["125"], actions, atol=1e-4, rtol=1e-5, err_msg=name)
        np.testing.assert_allclose(played["1"], actions[:1], atol=1e-4, rtol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("module", "message"), [(Stateful, "initial_state"), (Branching, "exporter failed on it")]
)
def test_a_network_that_is_no_graph_is_refused(module, message, tmp_path):
    with pytest.raises(UserError, match=message):
        write_onnx(policy_of({"name": "module", "_target_": module}), tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())
