"""What a result was made with: libraries, hardware and the user's own code."""

import hashlib
import json
import logging
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import gymnasium

from evosearch.core.machine import cpu_name
from evosearch.core.numerics import numerics_version
from evosearch.envs.description import forget_descriptions
from evosearch.errors import UserError
from evosearch.provenance.own_code import OwnCode, is_library, own_code
from evosearch.rollout.cuda.device import find_device
from evosearch.settings.run import Settings

VERSIONS, REQUIREMENTS, SOURCE = "versions.json", "requirements.txt", "source"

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
    """Changes with any edit to the user's env, wrappers or policy, and not with where they lie."""
    return begin(settings).digest


def write(settings: Settings, folder: Path) -> None:
    code = own_code(settings)
    versions = _versions(settings) | {
        "git": _git(Path.cwd()),
        "source_digest": code.digest,
        "unstored": [name for name, _ in code.unstorable],
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / VERSIONS).write_text(json.dumps(versions, indent=2) + "\n", "utf-8")
    (folder / REQUIREMENTS).write_text(_requirements(), "utf-8")
    for name, source in code.files.items():
        path = folder / SOURCE / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)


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
    code = own_code(settings)
    if code.digest != stored["source_digest"]:
        files = _stored_files(folder)
        changed = [name for name in files | code.files if files.get(name) != code.files.get(name)]
        lines.append(f"your code: {', '.join(sorted(changed) or stored['unstored'])} changed")
    return lines


@contextmanager
def stored_source(folder: Path) -> Iterator[None]:
    """Import a result's stored code in place of any of the same name, here and in new workers."""
    roots = {re.split(r"[/.]", name)[0] for name in _stored_files(folder)}

    def unload() -> dict[str, Any]:
        forget_descriptions()
        names = [name for name in sys.modules if name.partition(".")[0] in roots]
        return {name: sys.modules.pop(name) for name in names}

    # A copy, because importing writes caches beside the source.
    with tempfile.TemporaryDirectory() as copy, warnings.catch_warnings():
        if roots:
            shutil.copytree(folder / SOURCE, copy, dirs_exist_ok=True)
        displaced, registry = unload(), dict(gymnasium.registry)
        sys.path.insert(0, copy)
        warnings.filterwarnings("ignore", ".*Overriding environment")
        try:
            yield
        finally:
            sys.path.remove(copy)
            unload()
            sys.modules.update(displaced)
            gymnasium.registry.update(registry)


@cache
def _warn(text: str) -> None:
    _log.warning("%s", text)


def _stored_files(folder: Path) -> dict[str, bytes]:
    source = folder / SOURCE
    return {p.relative_to(source).as_posix(): p.read_bytes() for p in source.rglob("*.py")}


def _comparable(versions: dict[str, Any]) -> dict[str, Any]:
    keys = (*_LABELS, "platform", "evosearch_code")
    named = {key: versions.get(key) for key in keys}
    return named | dict(versions["libraries"]) | dict(versions.get("cuda") or {})


def _cuda(settings: Settings) -> dict[str, str] | None:
    if settings.backend != "cuda":
        return None
    libraries = {name: _installed()[name][0] for name in _CUDA_LIBRARIES if name in _installed()}
    try:
        return find_device().describe() | libraries
    except UserError:  # A cluster's login node has no GPU.
        return libraries


def _versions(settings: Settings) -> dict[str, Any]:
    own = {"numerics_version": numerics_version(settings.env.id), "cuda": _cuda(settings)}
    return _process_versions() | own


@cache
def _process_versions() -> dict[str, Any]:
    installed = _installed()
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return {
        "evosearch_code": hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12],
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "cpu": cpu_name(),
        "libraries": {name: installed[name][0] for name in _LIBRARIES if name in installed},
    }


@cache
def _git(folder: Path) -> dict[str, Any] | None:
    if not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    described = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    commit, _, dirty = described.stdout.strip().partition("-")
    return {"commit": commit, "dirty": bool(dirty)} if commit else None


@cache
def _installed() -> dict[str, tuple[str, metadata.Distribution]]:
    """The version of each package that an import would find."""
    found: dict[str, tuple[str, metadata.Distribution]] = {}
    for package in metadata.distributions():
        fields = package.metadata
        if "Name" in fields:  # a broken install has none
            name = re.sub(r"[-_.]+", "-", fields["Name"]).lower()
            found.setdefault(name, (fields["Version"], package))
    return found


@cache
def _requirements() -> str:
    return "".join(
        f"{requirement(name, version, package)}\n"
        for name, (version, package) in sorted(_installed().items())
    )


def requirement(name: str, version: str, package: metadata.Distribution) -> str:
    """A line that pip can install on another machine, or a comment where there is none."""
    pin = f"{name}=={version.partition('+')[0]}"  # PyPI has no builds such as +cpu
    from_conda = (package.read_text("INSTALLER") or "").strip() == "conda"
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if from_conda or (not origin and is_library(Path(str(package.locate_file(""))))):
        return pin
    if url.scheme in ("", "file"):
        return f"# {pin} was installed from a local path: install it the same way"
    user = "git@" if url.scheme == "ssh" else ""
    address = f"{url.scheme}://{user}{url.netloc.rpartition('@')[2]}{url.path}"
    if checkout := origin.get("vcs_info"):
        address = f"{checkout['vcs']}+{address}@{checkout['commit_id']}"
    if "subdirectory" in origin:
        address += f"#subdirectory={origin['subdirectory']}"
    return f"{name} @ {address}"
