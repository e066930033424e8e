"""Copies of the user's source and data: storing them with a result, and running from them."""

import hashlib
import io
import json
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import gymnasium

from evosearch.core.stamps import stamp
from evosearch.envs.description import forget_descriptions
from evosearch.errors import UserError
from evosearch.provenance.data import name_in_project
from evosearch.provenance.own_code import own_code
from evosearch.provenance.trace import traced
from evosearch.settings.lookups import Secret
from evosearch.settings.run import Settings

SOURCE, DATA, MANIFEST = "source", "data", "data.json"

Fetch = Callable[[str], bytes | None]
"""Gives a file of a run's study or grid, by its name."""


def write(settings: Settings, folder: Path) -> None:
    """The source, and a list of the data. The data itself is stored apart, once for many runs."""
    code, trace = own_code(settings), traced(settings, afresh=False)
    for name, source in code.files.items():
        _make_room(folder / SOURCE / name).write_bytes(source)
    if trace.data or trace.credentials:
        roots, copied = [Path.cwd(), *code.roots], {data.name for data in trace.copyable}
        manifest = {
            "archive": archive_name(settings),
            "files": {
                data.name: {
                    "bytes": data.size,
                    "sha256": data.sha256,
                    "copied": data.name in copied,
                }
                for data in trace.data
            },
            "credentials": trace.credentials,
            "source": {key: name_in_project(path, roots) for key, path in code.paths.items()},
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")


def archive_name(settings: Settings) -> str | None:
    """None if there is no data to copy."""
    content = [(data.name, data.sha256) for data in traced(settings, afresh=False).copyable]
    return (
        f"data-{hashlib.sha256(repr(content).encode()).hexdigest()[:16]}.zip" if content else None
    )


def write_archive(settings: Settings, folder: Path) -> None:
    """Writes nothing if the data has changed since it was hashed."""
    trace, name = traced(settings, afresh=False), archive_name(settings)
    files = {member: path for data in trace.copyable for member, path in data.files.items()}
    if name and all(stamp(path) == trace.stamps[path] for path in files.values()):
        with ZipFile(folder / name, "w", strict_timestamps=False) as archive:
            for member, path in files.items():
                archive.write(path, member)


def unpack_data(folder: Path, fetch: Fetch, target: Path) -> None:
    """Puts the data that was copied for the result in `folder` into `target`."""
    if (folder / DATA).is_dir():
        shutil.copytree(folder / DATA, target, dirs_exist_ok=True)
    elif name := _manifest(folder).get("archive"):
        content = (folder / name).read_bytes() if (folder / name).exists() else fetch(name)
        # Without it the data is missing, which is reported where that matters.
        with suppress(BadZipFile), ZipFile(io.BytesIO(content or b"")) as archive:
            archive.extractall(target)


def lacking(folder: Path, *places: Path) -> dict[str, str]:
    """The files of a result's env that are in none of these places, each with a description."""
    manifest = _manifest(folder)
    needed = {
        name: f"{name} ({file['bytes']:,} bytes, SHA-256 {file['sha256']})"
        for name, file in manifest.get("files", {}).items()
    } | {name: f"{name} (credentials)" for name in manifest.get("credentials", ())}
    return {
        name: description
        for name, description in needed.items()
        if not any((place / Secret.look_up(name)).exists() for place in places)
    }


def stored_files(folder: Path) -> dict[str, bytes]:
    source = folder / SOURCE
    return {p.relative_to(source).as_posix(): p.read_bytes() for p in source.rglob("*.py")}


@contextmanager
def stored_source(folder: Path, fetch: Fetch = lambda _: None) -> Iterator[None]:
    """Uses a result's stored code and data in place of today's, here and in new workers.

    If it has data, the working directory is meanwhile a copy of the project as it was.
    """
    files, manifest = stored_files(folder), _manifest(folder)
    places = {key: manifest.get("source", {}).get(key, key) for key in files}
    # A copy, because importing writes caches beside the source.
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        project = Path(scratch, "project").resolve()
        project.mkdir()
        for key, source in files.items():
            _make_room(project / places[key]).write_bytes(source)
        if manifest:
            unpack_data(folder, fetch, project)
            _link_the_rest(folder, project)
            stack.enter_context(chdir(project))
        roots = {str(project / place.removesuffix(key)) for key, place in places.items()}
        names = {re.split(r"[/.]", name)[0] for name in files}
        names |= {re.split(r"[/.]", n)[0] for n in manifest.get("files", ()) if n.endswith(".py")}
        with _importing(names, [*sorted(roots), str(project)]):
            yield


def _link_the_rest(folder: Path, project: Path) -> None:
    """What was not copied comes from the working directory."""
    for name in (*lacking(folder, project), *(path.name for path in Path.cwd().iterdir())):
        with suppress(OSError):  # The stored copy has that name, or links are not allowed.
            if (Path.cwd() / name).exists():
                _make_room(project / name).symlink_to(Path.cwd() / name)


@contextmanager
def _importing(top_level_names: set[str], roots: list[str]) -> Iterator[None]:
    def unload() -> dict[str, Any]:
        forget_descriptions()
        names = [name for name in sys.modules if name.partition(".")[0] in top_level_names]
        return {name: sys.modules.pop(name) for name in names}

    displaced, registry = unload(), dict(gymnasium.registry)
    sys.path[:0] = roots
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment")
            yield
    finally:
        for root in roots:
            sys.path.remove(root)
        unload()
        sys.modules.update(displaced)
        gymnasium.registry.update(registry)


def _manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (TypeError, ValueError):
        raise UserError(f"{path} is damaged, or was not written by evosearch.") from None


def _make_room(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
