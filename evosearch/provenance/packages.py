"""Installed packages: all of them for pip, and those that an env is made of."""

import importlib.util
import json
import re
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from evosearch.dynamics.registry import builtin_task
from evosearch.envs.making import registration
from evosearch.provenance.data import digested_as_one
from evosearch.provenance.own_code import is_library
from evosearch.settings.env import EnvSettings

# Importing one of these does not make it part of an env, and their versions say all about them.
_TOOLS = {
    *("evosearch", "gymnasium", "matplotlib", "numba", "numpy", "pydantic", "pygame", "scipy"),
    "torch",
}
_ENGINES = {"gymnasium.envs.box2d": "Box2D", "gymnasium.envs.mujoco": "mujoco"}
# These differ between platforms, or come and go.
_BUILT = re.compile(r"__pycache__|\.(so(\.\d+)*|pyd|dylib|dll|log|lock)$")


def of_env(env: EnvSettings, holders: set[str], imported: set[str]) -> dict[str, str]:
    """Versions, by the name that is imported. A holder's has a digest of its files, since an
    install from a checkout keeps its version."""
    spec = registration(env)
    entry = str(spec.entry_point) if spec else ""
    engines = {engine for prefix, engine in _ENGINES.items() if entry.startswith(prefix)}
    is_gymnasiums = spec and entry.startswith("gymnasium.envs.") and not env.wrappers
    if is_gymnasiums and spec and builtin_task(spec.id, env.kwargs):
        holders, engines = holders - {"gymnasium"}, set()
    names = sorted(filter(origin, holders - {"evosearch"} | engines | imported - _TOOLS))
    return {
        name: _version(name) + (f" ({_content(name)})" if name in holders - _TOOLS else "")
        for name in names
    }


def origin(name: str) -> Path | None:
    """The file or the folder of a top-level module, if a package installed it."""
    with suppress(ValueError):  # It was made in memory.
        if spec := importlib.util.find_spec(name):
            places = spec.submodule_search_locations or [spec.origin or ""]
            return next(filter(is_library, map(Path, places)), None)
    return None


def _version(name: str) -> str:
    """Without a build's suffix, which may differ between a cluster's machines."""
    try:
        version = metadata.version(name)
    except metadata.PackageNotFoundError:
        version = " ".join(sorted(map(metadata.version, _providers().get(name, ()))))
    return version.partition("+")[0] or "unversioned"


@cache
def _providers() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def _content(name: str) -> str:
    place = origin(name) or Path(name)
    paths = filter(Path.is_file, (place, *place.rglob("*")))
    files = {path.relative_to(place.parent).as_posix(): path for path in paths}
    sources = {member: path for member, path in files.items() if not _BUILT.search(member)}
    return digested_as_one(name, sources or files).sha256[:8]


@cache
def installed() -> dict[str, tuple[str, metadata.Distribution]]:
    """The version of each package that an import would find."""
    found: dict[str, tuple[str, metadata.Distribution]] = {}
    for package in metadata.distributions():
        fields = package.metadata
        if "Name" in fields:  # a broken install has none
            name = re.sub(r"[-_.]+", "-", fields["Name"]).lower()
            found.setdefault(name, (fields["Version"], package))
    return found


@cache
def requirements() -> str:
    return "".join(
        f"{requirement(name, version, package)}\n"
        for name, (version, package) in sorted(installed().items())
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
