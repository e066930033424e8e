"""Plays an env in a new process, and notes every file that it touches.

Only a new process shows what is read at import or read once, and an audit hook cannot be removed.
"""

import importlib.util
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

import cloudpickle
import psutil

from evosearch.core.processes import ONE_THREAD, become_worker
from evosearch.core.seeds import EpisodeSet
from evosearch.core.stamps import stamp
from evosearch.dynamics.task import Task
from evosearch.envs import making
from evosearch.policies.imports import search_working_directory
from evosearch.policies.network import build_network
from evosearch.provenance.behaviour import behaviour, play
from evosearch.provenance.own_code import is_users
from evosearch.settings.run import Settings

Kind = Literal[
    "read",  # a path
    "read again",  # a path that a second copy of the env read too
    "written",  # a path
    "listed",  # a folder, or a pattern for glob
    "held",  # `name=text`, for an attribute of the env or a global of the user's
    "module",  # the name of a module that defines the env or one of its base classes
    "behaviour",  # a digest, for each of two plays
]
Notes = defaultdict[Kind, set[str]]

_LONG_EPISODE_STEPS = 5000
_PATIENCE_SECONDS = 120
_LONGEST_PATH = 1000
_START = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import main; main()"


def probe(settings: Settings) -> Notes:
    """What was seen until the env finished or failed. Its faults are for the training to report."""
    notes: Notes = defaultdict(set)
    try:
        recipe = cloudpickle.dumps((making.registration(settings.env), settings))
    except (TypeError, pickle.PicklingError):
        return notes
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "notes")
        log.touch()
        command = [
            sys.executable,
            "-PB" if sys.dont_write_bytecode else "-P",
            "-c",
            _START,
            str(os.getpid()),
            str(log),
        ]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [*command, *map(str, sys.path)],
                input=recipe,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | ONE_THREAD,
                timeout=_PATIENCE_SECONDS,
                check=False,
            )
        for kind, text in map(json.loads, log.read_text().split("\n")[:-1]):
            notes[kind].add(text)
    return notes


def behaviour_here(settings: Settings) -> str:
    obeys_masks = settings.env.action_masks
    return " ".join(behaviour(env, task, obeys_masks) for env, task in _each_env(settings))


def main() -> None:
    """Writes each note at once, since the env may crash the process."""
    become_worker(int(sys.argv[1]))
    recipe, log = sys.stdin.buffer.read(), Path(sys.argv[2]).open("w", buffering=1)  # noqa: SIM115
    watcher = _Watcher(cache(lambda kind, text: log.write(json.dumps([kind, text]) + "\n")))
    search_working_directory()
    sys.addaudithook(watcher.hear)
    try:
        _explore(recipe, watcher)
    finally:
        watcher.note_databases()
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        os._exit(0)


class _Watcher:
    def __init__(self, note: Callable[[Kind, str], object]) -> None:
        self.note = note
        self.reading: Kind = "read"
        self._databases: dict[Path, str] = {}

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case "open", (path, _, flags):
                writes = flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
                self._note_path("written" if writes else self.reading, path)
                if flags & os.O_RDWR and not isinstance(path, int):
                    self._may_be_written(os.fsdecode(path))
            case ("os.mkdir", (path, *_)) | ("os.rename", (_, path, *_)):
                self._note_path("written", path)
            case "ctypes.dlopen", (path,):
                self._note_path(self.reading, path)
            case "sqlite3.connect", (database,):
                name = os.fsdecode(database)
                name = unquote(urlsplit(name).path) if name.startswith("file:") else name
                self._note_path(self.reading, name)
                self._may_be_written(name)
            case "glob.glob", (pattern, *_):
                self._note_path("listed", pattern)
            case "pathlib.Path.glob", (folder, pattern):
                self._note_path("listed", folder / pattern)
            case "pathlib.Path.rglob", (folder, pattern):
                self._note_path("listed", folder / "**" / pattern)
            case "os.listdir" | "os.scandir", (path,):
                caller = sys._getframe(1).f_code
                is_for_glob = "glob" in caller.co_filename or caller.co_name == "_scandir"
                if not is_for_glob and "importlib" not in caller.co_filename:
                    self._note_path("listed", path or ".")

    def note_databases(self) -> None:
        for path, before in self._databases.items():
            if stamp(path) != before:
                self._note_path("written", path)

    def _may_be_written(self, name: str) -> None:
        path = Path(name).absolute()
        self._databases.setdefault(path, stamp(path))

    def _note_path(self, kind: Kind, path: Any) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            name = os.fsdecode(path)
            with suppress(ValueError):  # An import opens a module's bytecode in its place.
                name = importlib.util.source_from_cache(name) if name.endswith(".pyc") else name
                if kind != "written" or not name.endswith(".py"):
                    self.note(kind, os.path.abspath(name))  # noqa: PTH100


def _explore(recipe: bytes, watcher: _Watcher) -> None:
    spec, settings = pickle.loads(recipe)
    making.adopt(spec)
    watcher.note("behaviour", behaviour_here(settings))
    watcher.reading = "read again"
    behaviours = []
    for env, task in _each_env(settings):
        behaviours.append(behaviour(env, task, settings.env.action_masks))
        if len(behaviours) == len(settings.distinct_envs):  # before what follows can fail
            watcher.note("behaviour", " ".join(behaviours))
        if settings.policy.target:
            build_network(settings.policy, env.observation_space, env.action_space, 0)
        for base in type(env.unwrapped).__mro__:
            watcher.note("module", base.__module__)
        for _ in islice(play(env, 0, settings.env.action_masks), _LONG_EPISODE_STEPS):
            pass
        for name, text in _texts_held(env):
            watcher.note("held", f"{name}={text}")
    for episodes in EpisodeSet.TRAIN, EpisodeSet.VALIDATION:  # A port may read files of its own.
        making.create_port(settings.env_of(episodes))


def _each_env(settings: Settings) -> Iterator[tuple[making.Env, Task | None]]:
    """Each is closed before the next is made."""
    for chosen in settings.distinct_envs:
        made = making.create(chosen)
        with closing(making.complete(made, chosen)) as env:
            yield env, made if isinstance(made, Task) else None


def _texts_held(env: Any) -> Iterator[tuple[str, str]]:
    """C code opens files unseen, but their names are usually kept somewhere."""
    holders = [m for m in list(sys.modules.values()) if is_users(vars(m).get("__file__"))]
    while env is not None:
        holders.append(env)
        env = vars(env).get("env")
    for holder in holders:
        for name, value in vars(holder).items():
            for item in value[:_LONGEST_PATH] if isinstance(value, list | tuple) else [value]:
                if isinstance(item, str | Path) and not name.startswith("__"):
                    yield name, str(item)[:_LONGEST_PATH]
