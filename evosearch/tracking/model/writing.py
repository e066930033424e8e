"""A policy as an MLflow model that loads without evosearch, and holds no pickle."""

import importlib
import inspect
import json
import logging
import re
import tempfile
import warnings
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

from safetensors.numpy import save_file

from evosearch.policies.masks import MASKABLE
from evosearch.policies.mlp import Mlp
from evosearch.policies.saved import SavedPolicy, Tensors
from evosearch.policies.spaces import to_json
from evosearch.tracking import fields
from evosearch.tracking.connection import our_switches
from evosearch.tracking.model import model_loader

log = logging.getLogger(__name__)

_OWN_IMPORT = re.compile(r"^from (evosearch(?:\.\w+)*\.(\w+)) import", re.MULTILINE)


def write_model(policy: SavedPolicy, folder: Path) -> None:
    """Writes nothing, and says why, for a network that torch cannot export."""
    with tempfile.TemporaryDirectory() as scratch:
        data, code = Path(scratch, "policy"), Path(scratch, "policy_model")
        data.mkdir()
        code.mkdir()
        description: dict[str, Any] = {
            "observation_space": to_json(policy.observation_space),
            "action_space": to_json(policy.action_space),
            "masked": policy.masked,
        }
        tensors: Tensors = {"mean": policy.normaliser.mean, "scale": policy.normaliser.scale}
        needs = ["mlflow", "gymnasium", "numpy", "safetensors"]
        if policy.settings.name in ("mlp", "linear"):
            mlp = Mlp(policy.settings, policy.observation_space, policy.action_space)
            description |= {"activation": mlp.activation, "layers": len(mlp.sizes) - 1}
            tensors |= _layers(mlp, policy)
        else:
            try:
                tensors |= _export(policy, data / model_loader.PROGRAM)
            except Exception as error:  # A user's module can fail to trace in any way.
                cause = fields.as_cause(error, 200)
                log.warning(
                    "The policy is not stored as an MLflow model, since torch.export failed on it "
                    "(%s). evosearch.load_policy still loads it.",
                    cause,
                )
                return
            needs.append("torch")
        (data / model_loader.DESCRIPTION).write_text(json.dumps(description))
        save_file(tensors, data / model_loader.TENSORS)
        (code / "__init__.py").touch()
        _copy_module(model_loader.__name__, code)
        with our_switches():
            import mlflow.pyfunc

            mlflow.pyfunc.save_model(
                str(folder),
                loader_module=f"{code.name}.model_loader",
                data_path=str(data),
                code_paths=[str(code)],
                pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needs],
            )


def _layers(mlp: Mlp, policy: SavedPolicy) -> Tensors:
    tensors, rest = {}, policy.weights
    for layer, (inputs, outputs) in enumerate(pairwise(mlp.sizes)):
        tensors[f"weight.{layer}"] = rest[: inputs * outputs].reshape(outputs, inputs)
        tensors[f"bias.{layer}"] = rest[inputs * outputs :][:outputs]
        rest = rest[(inputs + 1) * outputs :]
    return tensors


def _export(policy: SavedPolicy, path: Path) -> Tensors:
    """Gives the memory that a recurrent network starts an episode with."""
    import torch

    from evosearch.policies.torch_policy import to_module

    module = to_module(policy)
    if module.scorer.stateful:
        raise ValueError("it keeps its own state between steps")
    # With one row in the example, the graph would take no other batch size.
    observations, *memory = module.example_inputs(batch=2)
    inputs = (observations.flatten(1), *memory)
    named = {"mask": module.example_mask(2)} if isinstance(policy.action_space, MASKABLE) else {}
    shapes = [{0: torch.export.Dim("batch")}] * (len(inputs) + len(named))
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(module, inputs, named, dynamic_shapes=shapes)
        program.example_inputs = None  # They would be pickled.
        torch.export.save(program, path)
    return {"memory": memory[0][:1].detach().contiguous().numpy()} if memory else {}


def _copy_module(name: str, package: Path) -> None:
    """With the modules of ours that it imports, which become its neighbours in `package`."""
    source = inspect.getsource(importlib.import_module(name))
    target = package / f"{name.rpartition('.')[2]}.py"
    target.write_text(_OWN_IMPORT.sub(r"from .\2 import", source), encoding="utf-8")
    for imported, _ in _OWN_IMPORT.findall(source):
        _copy_module(imported, package)
