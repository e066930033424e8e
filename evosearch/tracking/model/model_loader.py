"""Plays a policy that was stored as an MLflow model.

This file is copied into every model with the modules that it imports, so keep those few.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import flatten
from safetensors.numpy import load_file

from evosearch.policies.actions import Decoder
from evosearch.policies.spaces import SHAPED, from_json

DESCRIPTION = "policy.json"
PROGRAM = "policy.pt2"
TENSORS = "tensors.safetensors"


class Model:
    def __init__(self, folder: Path) -> None:
        self.description = json.loads((folder / DESCRIPTION).read_text())
        self.observation_space = from_json(self.description["observation_space"])
        self.tensors = load_file(folder / TENSORS)

    def flat(self, observations: Any) -> Any:
        if not isinstance(self.observation_space, SHAPED):
            observations = [flatten(self.observation_space, one) for one in observations]
        return np.array(observations, np.float32).reshape(-1, self.tensors["mean"].size)


class Perceptron(Model):
    """Needs no torch."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.decode = Decoder(from_json(self.description["action_space"]))

    def predict(self, observations: Any, params: Any = None) -> Any:
        """A batch of raw observations gives a batch of legal actions."""
        values = (self.flat(observations) - self.tensors["mean"]) * self.tensors["scale"]
        relu = self.description["activation"] == "relu"
        for layer in range(self.description["layers"]):
            if layer:
                values = np.maximum(values, 0) if relu else np.tanh(values)
            values = values @ self.tensors[f"weight.{layer}"].T + self.tensors[f"bias.{layer}"]
        return self.decode(values)


class Program(Model):
    """Any other network, as the graph that torch.export made of it."""

    def __init__(self, folder: Path) -> None:
        import torch

        super().__init__(folder)
        self.module = torch.export.load(folder / PROGRAM).module().requires_grad_(False)
        self.as_tensor = torch.tensor

    def predict(self, inputs: Any, params: Any = None) -> Any:
        """As a perceptron's, unless recurrent. Then it gives `actions` and `memory` in a dict,
        and takes `observations` and that `memory` in one after an episode's first step."""
        if "memory" not in self.tensors:
            return self.module(self.as_tensor(self.flat(inputs))).numpy()
        inputs = inputs if isinstance(inputs, dict) else {"observations": inputs}
        flat, start = self.flat(inputs["observations"]), self.tensors["memory"]
        memory = np.asarray(inputs.get("memory", start.repeat(len(flat), axis=0)), start.dtype)
        actions, after = self.module(self.as_tensor(flat), self.as_tensor(memory))
        return {"actions": actions.numpy(), "memory": after.numpy()}


def _load_pyfunc(data_path: str) -> Model:
    """MLflow calls this by name."""
    folder = Path(data_path)
    return Program(folder) if (folder / PROGRAM).exists() else Perceptron(folder)
