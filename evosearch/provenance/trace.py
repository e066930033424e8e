"""What an env is, beyond its settings and its source: its data, packages and behaviour."""

import logging
import os
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil

from evosearch.core.fingerprint import Fingerprint
from evosearch.core.stamps import stamp
from evosearch.envs.description import describe, forget_descriptions
from evosearch.provenance import packages
from evosearch.provenance.behaviour import frozen_arrays
from evosearch.provenance.data import Data, copyable, digested
from evosearch.provenance.env_files import data_files
from evosearch.provenance.mentions import mentions
from evosearch.provenance.own_code import OwnCode, own_code
from evosearch.provenance.probe import Notes, behaviour_here, probe
from evosearch.settings.keys import leaves
from evosearch.settings.run import Settings

BEHAVIOUR = "the env's behaviour"

# Code that imports only these, and calls nothing in them that reads, needs no probe.
_SELF_CONTAINED = {
    *("__future__", "abc", "bisect", "collections", "copy", "dataclasses", "enum", "functools"),
    *("heapq", "itertools", "json", "logging", "math", "operator", "random", "re", "typing"),
    *("time", "warnings", "evosearch", "gymnasium", "numba", "numpy", "pydantic", "scipy", "torch"),
}
_UNSEEDED = re.compile(rb"(default_rng|Random\w*)\(\s*\)|\burandom\b")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trace:
    data: list[Data]
    credentials: list[str]
    """The names of the files of passwords and keys that it reads."""
    packages: dict[str, str]
    stamps: dict[Path, str]
    behaviour: str | None = None
    """None if its code alone decides that, or if one seed gives different episodes."""
    outdated: dict[str, str] = field(default_factory=dict)
    """The files that this process read once and that have changed since, with their old digests."""

    @property
    def identity(self) -> dict[str, str]:
        identity = {data.label: data.sha256[:16] for data in self.data}
        identity |= {f"the package {name}": version for name, version in self.packages.items()}
        return identity | ({BEHAVIOUR: self.behaviour} if self.behaviour else {})

    @cached_property
    def copyable(self) -> list[Data]:
        return copyable(self.data)


@dataclass(frozen=True)
class _Known:
    trace: Trace
    notes: Notes
    own_behaviour: str | None
    """That of this process, whose modules may be older than their files."""
    variables: dict[str, str]
    loads: list[object]
    """The spec of each of the user's modules, which a reload replaces."""


_known: dict[tuple[Path, str], _Known] = {}


def traced(settings: Settings, *, afresh: bool) -> Trace:
    """Unless `afresh`, it is what this process last found for these envs and this policy."""
    code = own_code(settings)
    policy = dict(settings.policy) if settings.policy.target else None
    strategies = [(s.target, _texts(s.own)) for s in (settings.de, settings.nes) if s.target]
    # The code counts as it was loaded, so an edit during a run does not reach the run's record.
    loaded = sorted(code.files.items()), code.unstorable
    envs = list(map(dict, settings.distinct_envs))
    key = Path.cwd(), Fingerprint([envs, policy, strategies, loaded]).digest
    before = _known.get(key)
    if before is None or (afresh and not _still_holds(before, settings, code)):
        _known[key] = _examine(settings, code, before)
        if before and before.trace != _known[key].trace:
            forget_descriptions()
    return _known[key].trace


def changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """One phrase for each key in which two identities differ."""
    phrases = []
    for key in {**then, **now}:
        if key != BEHAVIOUR and (key in then) != (key in now):
            phrases.append(f"{key} is {'new' if key in now else 'gone'}")
        elif (old := then.get(key)) != (new := now.get(key)):
            versions = f" from {old} to {new}" if key.startswith("the package") else ""
            phrases.append(f"{key} changed{versions}")
    return phrases


def _texts(values: Mapping[str, Any]) -> list[str]:
    """Only a text can name a file, so a search over numbers needs one trace."""
    return [value for _, value in leaves(values) if isinstance(value, str)]


def _still_holds(known: _Known, settings: Settings, code: OwnCode) -> bool:
    files_then = replace(known.trace, behaviour=None, outdated={})
    return (
        _gather(settings, code, known.notes) == files_then
        and (dict(os.environ), _loads(code)) == (known.variables, known.loads)
        and known.own_behaviour == (known.own_behaviour and _own_behaviour(settings))
    )


def _examine(settings: Settings, code: OwnCode, before: _Known | None) -> _Known:
    notes: Notes = defaultdict(set)
    trace = _gather(settings, code, notes)
    fresh = own = None
    if trace.data or _may_depend_on_more(settings, code):
        notes = probe(settings)
        trace = _gather(settings, code, notes)
        is_seeded = not any(map(_UNSEEDED.search, code.files.values()))
        if is_seeded and len(notes["behaviour"]) == 1:
            (fresh,), own = notes["behaviour"], _own_behaviour(settings)
            was_stable = before and before.trace.behaviour
            if own != fresh and not was_stable and probe(settings)["behaviour"] != {fresh}:
                fresh = own = None  # It differs from one process to the next.
    known = _Known(replace(trace, behaviour=fresh), notes, own, dict(os.environ), _loads(code))
    if outdated := _outdated(known, before):
        return replace(known, trace=replace(known.trace, outdated=outdated))
    if own and own != fresh and not code.edited:
        _log.warning(
            "%s behaves differently here than in a new process, so worker processes would train "
            "on another env. Make your change in its file, or pass it in env.kwargs.",
            settings.env.name,
        )
        return replace(known, trace=replace(trace, behaviour=own))
    return known


def _outdated(now: _Known, before: _Known | None) -> dict[str, str]:
    """The edited files that a process reads only once. An old digest is empty if unknown."""
    once = set(map(Path, now.notes["read"] - now.notes["read again"]))
    held = [data for data in now.trace.data if not once.isdisjoint(data.files.values())]
    if now.own_behaviour != now.trace.behaviour:
        started = psutil.Process().create_time() - 1  # It is known to a second.
        return {
            data.name: ""
            for data in held
            if any(path.stat().st_ctime > started for path in data.files.values())
        }
    if not before or before.loads != now.loads or before.own_behaviour != now.own_behaviour:
        return {}
    # The change is too small for the behaviour to show.
    old = {data.name: data.sha256 for data in before.trace.data} | before.trace.outdated
    return {d.name: old[d.name] for d in held if old.get(d.name) not in (d.sha256, "", None)}


def _may_depend_on_more(settings: Settings, code: OwnCode) -> bool:
    if code.unstorable or code.libraries - _SELF_CONTAINED:
        return True
    if mentions(tuple(code.files.values())).may_look_outside:
        return True
    if not code.files:
        return False
    tasks = (describe(env).task for env in settings.distinct_envs)
    return "evosearch" in code.libraries and any(map(frozen_arrays, tasks))


def _gather(settings: Settings, code: OwnCode, notes: Notes) -> Trace:
    files, credentials = data_files(settings, code, notes)
    bases = {name.partition(".")[0] for name in notes["module"]} - {"gymnasium"}
    installed: dict[str, str] = {}
    for env in settings.distinct_envs:
        installed |= packages.of_env(env, code.holders | bases, code.libraries)
    origins = filter(None, map(packages.origin, installed))
    markers = (place / "__init__.py" if place.is_dir() else place for place in origins)
    stamps = {path: stamp(path) for path in (*files.values(), *markers)}
    return Trace(digested(files), credentials, installed, stamps)


def _own_behaviour(settings: Settings) -> str | None:
    with suppress(Exception):  # The training will report it.
        return behaviour_here(settings)
    return None


def _loads(code: OwnCode) -> list[object]:
    specs = (getattr(sys.modules.get(name), "__spec__", None) for name in code.modules)
    return [(id(spec), spec) for spec in specs]  # Two loads of one file have equal specs.
