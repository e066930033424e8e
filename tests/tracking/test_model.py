"""Policies as MLflow models, against the torch policies that they came from."""

import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stored_results import cartpole_settings, log_run, make_result, random_policy

from evosearch.config.compose import compose
from evosearch.policies.torch_policy import to_module
from evosearch.tracking.model.writing import write_model

BOX = spaces.Box(-3, 3, (4,))
IMAGE = spaces.Box(0, 255, (1, 5, 5), np.uint8)

WITHOUT_EVOSEARCH = """
import json, sys
sys.modules["evosearch"] = None
import mlflow.pyfunc

for uri, batch in json.load(sys.stdin):
    model = mlflow.pyfunc.load_model(uri)
    print(json.dumps([model.predict(batch[:size]).tolist() for size in (1, 7)]))
    print(json.dumps("torch" in sys.modules))
"""


def convolution(observation_space, action_space):
    layers = torch.nn.Conv2d(1, 2, 3), torch.nn.Flatten(), torch.nn.Linear(18, action_space.n)
    return torch.nn.Sequential(*layers)


class Branching(torch.nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)

    def forward(self, observations):
        return self.layer(observations if observations.sum() > 0 else -observations)


def with_policy(name, **keys):
    return cartpole_settings().replace({"policy": {"name": name, **keys}})


def log_model(store, policy):
    run_id = log_run(store, make_result())
    store.log_model(run_id, policy)
    return run_id


def test_models_load_without_evosearch_and_take_any_batch_size(store):
    nested = spaces.Dict({"at": spaces.Discrete(3), "seen": BOX})
    cases = [
        (with_policy("mlp", hidden=[5]), BOX, spaces.Discrete(4, start=-1)),
        (with_policy("mlp", hidden=[5, 3], activation="relu"), BOX, spaces.Box(0, 9, (2,))),
        (with_policy("linear"), nested, spaces.MultiDiscrete([2, 3])),
        (with_policy("module", _target_=convolution), IMAGE, spaces.Discrete(5)),
    ]
    requests, expected = [], []
    for settings, observation_space, action_space in cases:
        policy = random_policy(settings, observation_space, action_space)
        observation_space.seed(0)
        batch = [observation_space.sample() for _ in range(7)]
        requests.append((f"runs:/{log_model(store, policy)}/model", batch))
        expected.append([to_module(policy).act(observation) for observation in batch])

    request = json.dumps(requests, default=lambda array: array.tolist())
    command = [sys.executable, "-c", WITHOUT_EVOSEARCH]
    output = subprocess.check_output(command, input=request, text=True)
    lines = [json.loads(line) for line in output.splitlines()]
    for (one, seven), actions in zip(lines[::2], expected, strict=True):
        np.testing.assert_allclose(one, actions[:1], atol=1e-4)
        np.testing.assert_allclose(seven, actions, atol=1e-4)
    assert lines[1::2] == [False, False, False, True]

    (program,) = store.files.glob("runs/*/artifacts/model/**/*.pt2")
    with zipfile.ZipFile(program) as archive:
        for name in archive.namelist():
            assert not archive.read(name).startswith((b"PK\x03\x04", b"\x80\x02")), name
    assert not list(store.files.rglob("*.pkl"))


def test_a_recurrent_model_hands_its_memory_back(store):
    import mlflow.pyfunc

    policy = random_policy(compose("policy=gru"), BOX, spaces.Box(-9, 9, (2,)))
    run_id = log_model(store, policy)
    store.log_model(run_id, policy)
    (listed,) = store.client.mlflow.search_logged_models(["1"])
    assert listed.source_run_id == run_id
    model = mlflow.pyfunc.load_model(listed.artifact_location)

    episodes = np.random.default_rng(0).normal(size=(3, 4, 4))
    outputs = [model.predict(episodes[:, 0])]
    for step in range(1, 4):
        inputs = {"observations": episodes[:, step], "memory": outputs[-1]["memory"]}
        outputs.append(model.predict(inputs))
    for row, episode in enumerate(episodes):
        player = to_module(policy)
        for observation, output in zip(episode, outputs, strict=True):
            assert output["actions"][row] == pytest.approx(player.act(observation), abs=1e-3)


@pytest.mark.parametrize("name", ["linear", "gru"])
def test_a_model_obeys_masks(name, tmp_path):
    import mlflow.pyfunc

    policy = random_policy(compose(f"policy={name}"), BOX, spaces.Discrete(4))
    write_model(replace(policy, masked=True), tmp_path / "model")
    model, batch = mlflow.pyfunc.load_model(str(tmp_path / "model")), np.ones((4, 4))
    answer = model.predict({"observations": batch, "mask": np.eye(4, dtype=np.int8)})
    assert (answer["actions"] if name == "gru" else answer).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="trained with action masks"):
        model.predict(batch)
    with pytest.raises(ValueError, match=r"not \{'state'\}"):
        model.predict({"observations": batch, "mask": np.eye(4), "state": np.zeros((4, 1))})
    if name == "linear":
        assert model.predict({"observations": batch[:0], "mask": []}).shape == (0,)
    with pytest.raises(ValueError, match="no legal action"):
        model.predict({"observations": batch, "mask": np.zeros((4, 4))})


def test_a_network_that_cannot_be_exported_gives_a_notice(store, caplog):
    policy = random_policy(with_policy("module", _target_=Branching), BOX, spaces.Discrete(2))
    record = store.get(log_model(store, policy))
    assert "not stored as an MLflow model" in caplog.text
    assert record.state == "complete"
    assert not (record.folder() / "model").exists()
