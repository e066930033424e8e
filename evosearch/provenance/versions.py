"""What a result was made with: libraries, hardware and the user's own code."""

import hashlib
import json
import logging
import platform
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

from evosearch.core.machine import cpu_name
from evosearch.core.numerics import numerics_version
from evosearch.core.seeds import EpisodeSet
from evosearch.errors import UserError
from evosearch.provenance import snapshot
from evosearch.provenance.own_code import OwnCode, own_code
from evosearch.provenance.packages import installed, requirements
from evosearch.provenance.trace import changes, traced
from evosearch.rollout.backend import BACKENDS
from evosearch.rollout.cuda.device import find_device
from evosearch.settings.run import PolicySettings, Settings
from evosearch.settings.stock import stock_task

VERSIONS, REQUIREMENTS = "versions.json", "requirements.txt"

_LIBRARIES = (
    *("evosearch", "numpy", "numba", "llvmlite", "torch", "gymnasium", "box2d", "box2d-py"),
    *("mujoco", "cmaes", "scipy", "optuna", "mlflow", "hydra-core"),
)
_CUDA_LIBRARIES = "cuda-bindings", "nvidia-nvvm"
_LABELS = {"numerics_version": "numerics version", "python": "Python", "cpu": "CPU"}

_log = logging.getLogger(__name__)


def begin(settings: Settings) -> OwnCode:
    """Call before training. Reads the user's files as they are now, so that a later edit does not
    reach the record, and warns of code that cannot be stored."""
    code = own_code(settings)
    for name, _ in code.unstorable:
        _warn(
            f"{name} is not in an importable file, so it cannot be stored, and the result cannot "
            "be reproduced elsewhere. Move it to a .py file and name it as module:name."
        )
    for path in code.edited:
        _warn(
            f"{path} was edited after this process imported it, so old and new code may both run. "
            "Restart Python, or reload the module."
        )
    return code


def source_digest(settings: Settings) -> str:
    """Changes with any edit to the user's env, policy or strategy, and not with where they lie."""
    return begin(settings).digest


def write(settings: Settings, folder: Path) -> None:
    code = own_code(settings)
    versions = _versions(settings) | {
        "git": _git(Path.cwd()),
        "source_digest": code.digest,
        "unstored": [name for name, _ in code.unstorable],
        "env": traced(settings, afresh=False).identity,
        "env_alone": _env_alone(task_alone(settings), afresh=False),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / VERSIONS).write_text(json.dumps(versions, indent=2) + "\n", "utf-8")
    (folder / REQUIREMENTS).write_text(requirements(), "utf-8")
    snapshot.write(settings, folder)


def differences(folder: Path, settings: Settings) -> list[str]:
    """One line for each thing that differs between a stored result and this process."""
    if not (folder / VERSIONS).is_file():
        return [f"The result has no {VERSIONS} to compare with."]
    stored = json.loads((folder / VERSIONS).read_text("utf-8"))
    then, now = _comparable(stored), _comparable(_versions(settings))
    lines = [
        f"{_LABELS.get(key, key)}: {then.get(key) or 'none'} then, {now.get(key) or 'none'} now"
        for key in then | now
        if then.get(key) != now.get(key)
    ]
    return lines + env_changes(folder, settings)


def env_changes(folder: Path, settings: Settings) -> list[str]:
    """One line for each part of the env or the policy that is not as the stored result had it."""
    if not (folder / VERSIONS).is_file():
        return []
    stored, code, lines = json.loads((folder / VERSIONS).read_text("utf-8")), own_code(settings), []
    if code.digest != stored["source_digest"]:
        files = snapshot.stored_files(folder)
        changed = [name for name in files | code.files if files.get(name) != code.files.get(name)]
        lines.append(f"your code: {', '.join(sorted(changed) or stored['unstored'])} changed")
    if (then := stored.get("env")) is not None:  # Older versions did not record it.
        lines += changes(then, traced(settings, afresh=True).identity)
    return lines


def task_changes(folder: Path, settings: Settings) -> list[str]:
    """As `env_changes`, for the test env alone."""
    if not (then := _stored_env_alone(folder)):
        return []
    return changes(then, _env_alone(task_alone(settings), afresh=True))


def env_differences(first: Path, second: Path) -> list[str]:
    """How the test envs of two stored results differ beyond their settings."""
    envs = _stored_env_alone(first), _stored_env_alone(second)
    return changes(*envs) if all(envs) else []


def task_alone(settings: Settings) -> Settings:
    """What decides whether two test returns are on the same task."""
    env = settings.env_of(EpisodeSet.TEST).model_copy(update={"compiled": None})
    alone = {"env": env, "policy": PolicySettings(name="linear")}
    for section in settings.de, settings.nes:
        shared = {key: value for key, value in section.revealed().items() if key not in section.own}
        alone[section.phase] = section.parse(shared | {"_target_": None})
    return settings.without_options_of(*EpisodeSet).model_copy(update=alone)


def _stored_env_alone(folder: Path) -> dict[str, str]:
    """Empty for a result of an older version."""
    path = folder / VERSIONS
    return dict(json.loads(path.read_bytes()).get("env_alone", {})) if path.is_file() else {}


def _env_alone(settings: Settings, *, afresh: bool) -> dict[str, str]:
    source = {"the env's source code": own_code(settings).digest}
    return source | traced(settings, afresh=afresh).identity


def unstored(folder: Path) -> list[str]:
    """The code and the packages that a result's env needs, and that are not stored with it."""
    stored = json.loads((folder / VERSIONS).read_text("utf-8"))
    packages = [
        f"{key} {version}, as in {REQUIREMENTS}"
        for key, version in stored.get("env", {}).items()
        if key.startswith("the package") and key != "the package gymnasium"
    ]
    return [f"{name}, which was in no importable file" for name in stored["unstored"]] + packages


@cache
def _warn(text: str) -> None:
    _log.warning("%s", text)


def _comparable(versions: dict[str, Any]) -> dict[str, Any]:
    keys = (*_LABELS, "platform", "evosearch_code")
    named = {key: versions.get(key) for key in keys}
    return named | dict(versions["libraries"]) | dict(versions.get("cuda") or {})


def _cuda(settings: Settings) -> dict[str, str] | None:
    if not (settings.backend in BACKENDS and BACKENDS[settings.backend].needs_gpu):
        return None
    libraries = {name: installed()[name][0] for name in _CUDA_LIBRARIES if name in installed()}
    try:
        return find_device().describe() | libraries
    except UserError:  # A cluster's login node has no GPU.
        return libraries


def _versions(settings: Settings) -> dict[str, Any]:
    own = {"numerics_version": numerics_version(stock_task(settings)), "cuda": _cuda(settings)}
    return _process_versions() | own


@cache
def _process_versions() -> dict[str, Any]:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return {
        "evosearch_code": hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12],
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "cpu": cpu_name(),
        "libraries": {name: installed()[name][0] for name in _LIBRARIES if name in installed()},
    }


@cache
def _git(folder: Path) -> dict[str, Any] | None:
    if not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    described = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    commit, _, dirty = described.stdout.strip().partition("-")
    return {"commit": commit, "dirty": bool(dirty)} if commit else None
