"""Plays a policy that was stored as an MLflow model.

This file is copied into every model with the modules that it imports, so keep those few.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim, flatten
from safetensors.numpy import load_file

from evosearch.policies.actions import Decoder
from evosearch.policies.masks import MASKABLE, flat_mask
from evosearch.policies.spaces import SHAPED, from_json

DESCRIPTION = "policy.json"
PROGRAM = "policy.pt2"
TENSORS = "tensors.safetensors"


class Model:
    def __init__(self, folder: Path) -> None:
        self.description = json.loads((folder / DESCRIPTION).read_text())
        self.observation_space = from_json(self.description["observation_space"])
        self.action_space = from_json(self.description["action_space"])
        self.tensors = load_file(folder / TENSORS)

    def predict(self, inputs: Any, params: Any = None) -> Any:
        """A batch of raw observations gives a batch of legal actions. To give a `mask` for each,
        or a recurrent network's `memory`, pass them in a dict with the `observations`."""
        inputs = inputs if isinstance(inputs, dict) else {"observations": inputs}
        if unknown := inputs.keys() - {"observations", "mask", "memory"}:
            raise ValueError(f"The inputs are observations, mask and memory, not {unknown}.")
        flat = self.flat(inputs["observations"])
        return self.decide(flat, self.masks(inputs.get("mask"), len(flat)), inputs.get("memory"))

    def decide(self, flat: Any, masks: Any, memory: Any) -> Any:
        raise NotImplementedError

    def masks(self, given: Any, count: int) -> Any:
        if given is None:
            if self.description["masked"]:  # A server's client would never see a warning.
                raise ValueError(
                    "This policy was trained with action masks, and would act illegally without "
                    'them. Pass {"observations": ..., "mask": ...}.'
                )
            return None
        if len(given) != count:
            raise ValueError(f"There are {len(given)} masks for {count} observations.")
        masks = [flat_mask(self.action_space, mask) for mask in given]
        return np.array(masks, bool).reshape(count, flatdim(self.action_space))

    def flat(self, observations: Any) -> Any:
        if not isinstance(self.observation_space, SHAPED):
            observations = [flatten(self.observation_space, one) for one in observations]
        return np.array(observations, np.float32).reshape(-1, self.tensors["mean"].size)


class Perceptron(Model):
    """Needs no torch."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.decode = Decoder(self.action_space)

    def decide(self, flat: Any, masks: Any, memory: Any) -> Any:
        values = (flat - self.tensors["mean"]) * self.tensors["scale"]
        relu = self.description["activation"] == "relu"
        for layer in range(self.description["layers"]):
            if layer:
                values = np.maximum(values, 0) if relu else np.tanh(values)
            values = values @ self.tensors[f"weight.{layer}"].T + self.tensors[f"bias.{layer}"]
        return self.decode(values, np, masks)


class Program(Model):
    """Any other network, as the graph that torch.export made of it."""

    def __init__(self, folder: Path) -> None:
        import torch

        super().__init__(folder)
        self.module = torch.export.load(folder / PROGRAM).module().requires_grad_(False)
        self.as_tensor = torch.tensor

    def decide(self, flat: Any, masks: Any, memory: Any) -> Any:
        """A recurrent network gives `actions` and the next step's `memory` in a dict."""
        named = {}
        if isinstance(self.action_space, MASKABLE):
            everything = np.ones((len(flat), flatdim(self.action_space)), bool)
            named["mask"] = self.as_tensor(everything if masks is None else masks)
        if "memory" not in self.tensors:
            return self.module(self.as_tensor(flat), **named).numpy()
        start = self.tensors["memory"]
        memory = start.repeat(len(flat), 0) if memory is None else np.asarray(memory, start.dtype)
        actions, after = self.module(self.as_tensor(flat), self.as_tensor(memory), **named)
        return {"actions": actions.numpy(), "memory": after.numpy()}


def _load_pyfunc(data_path: str) -> Model:
    """MLflow calls this by name."""
    folder = Path(data_path)
    return Program(folder) if (folder / PROGRAM).exists() else Perceptron(folder)
