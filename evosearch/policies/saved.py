"""A trained policy as plain data, and the one safetensors file that holds it."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from evosearch.core.arrays import Floats
from evosearch.errors import UserError
from evosearch.policies.normaliser import Normaliser
from evosearch.policies.spaces import Space, from_json, to_json
from evosearch.settings.keys import plain
from evosearch.settings.run import PolicySettings

_FORMAT = 1
_FROZEN = "frozen."

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class SavedPolicy:
    settings: PolicySettings
    observation_space: Space
    action_space: Space
    weights: Floats
    normaliser: Normaliser
    frozen: Tensors = field(default_factory=dict)
    """A module's buffers, and its weights that do not evolve."""
    seed: int = 0
    """What a module was built from."""
    masked: bool = False
    """Whether it played under action masks, and so may never have learnt what is illegal."""

    @property
    def sha256(self) -> str:
        """Of every number that decides an action."""
        digest = hashlib.sha256()
        for name, tensor in sorted(self._tensors().items()):
            digest.update(name.encode() + tensor.tobytes())
        return digest.hexdigest()

    def write(self, path: str | Path) -> None:
        description = {
            "format": _FORMAT,
            "policy": self.settings.stored(),
            "observation_space": to_json(self.observation_space),
            "action_space": to_json(self.action_space),
            "seed": self.seed,
            "masked": self.masked,
        }
        metadata = {"evosearch": json.dumps(plain(description))}
        Path(path).write_bytes(save(self._tensors(), metadata))

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Imports nothing that the file names."""
        try:
            with safe_open(path, "numpy") as file:
                description = json.loads((file.metadata() or {})["evosearch"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if description["format"] > _FORMAT:
                raise ValueError("its format is newer; upgrade evosearch")
            return cls(
                PolicySettings.from_stored(description["policy"]),
                from_json(description["observation_space"]),
                from_json(description["action_space"]),
                tensors.pop("weights"),
                Normaliser(tensors.pop("normaliser.mean"), tensors.pop("normaliser.scale")),
                {name.removeprefix(_FROZEN): tensor for name, tensor in tensors.items()},
                description["seed"],
                description.get("masked", False),
            )
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise UserError(
                f"{path} cannot be read as a policy.safetensors that evosearch wrote "
                f"({type(error).__name__}: {error})."
            ) from error

    def _tensors(self) -> Tensors:
        tensors = {
            "weights": self.weights,
            "normaliser.mean": self.normaliser.mean,
            "normaliser.scale": self.normaliser.scale,
            **{_FROZEN + name: tensor for name, tensor in self.frozen.items()},
        }
        return {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
