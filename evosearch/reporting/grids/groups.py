"""Sorts a grid's runs by env and by group. A group is one value of each other swept key."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evosearch.core.tags import Tag
from evosearch.reporting import text
from evosearch.reporting.grids.standings import Standings
from evosearch.results.records import RunRecord
from evosearch.results.training import Repeat
from evosearch.tracking.artifacts import read_repeats

Values = dict[str, Any]
"""Of swept keys."""

SOURCE = "of"
"""The key that tells several REFs apart, when they are compared as one grid."""

_POOLED = ("seed", "repeats")
_TASK_PARAM = re.compile(r"env\.(id|factory|max_episode_steps)$|(env|test)\.(kwargs|wrappers)")
_MAY_CHOOSE_ENV = re.compile(r"(env|test|experiment)\b")
_OVERRIDE = re.compile(r"""(?:\\.|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\S)+""")


@dataclass(frozen=True)
class Member:
    record: RunRecord
    values: Values
    env: str
    group: str


class Grid:
    """Envs and groups go by their labels, in the order of the sweep."""

    def __init__(self, runs: Sequence[tuple[RunRecord, Values]]) -> None:
        runs = _in_sweep_order(runs)
        tasks = [_task(record) for record, _ in runs]
        self.keys = list(dict.fromkeys(key for _, values in runs for key in values))
        self.env_keys = _env_keys(self.keys, tasks, [values for _, values in runs])
        self.group_keys = [key for key in self.keys if key not in (*self.env_keys, *_POOLED)]
        self.envs: dict[str, Values] = {}
        self.groups: dict[str, Values] = {}
        self.members: list[Member] = []
        marks = _distinguishing(set(tasks))
        for (record, values), task in zip(runs, tasks, strict=True):
            env, own = _env_label(record.env, marks[task]), _only(values, self.group_keys)
            unswept = {k: v for k, v in marks[task].items() if k not in self.env_keys}
            named = {"env": _env_label(record.env, unswept)}
            self.envs.setdefault(env, named | _only(values, self.env_keys) | named)
            self.groups.setdefault(group := _label(own) or "all runs", own)
            self.members.append(Member(record, values, env, group))

    @classmethod
    def of(cls, children: Iterable[RunRecord]) -> "Grid":
        return cls([(run, swept_values(run)) for run in children])

    @property
    def records(self) -> list[RunRecord]:
        return [member.record for member in self.members]

    @cached_property
    def cells(self) -> dict[tuple[str, str], list[RunRecord]]:
        """The runs of each env and group that has any, env by env."""
        found = defaultdict(list)
        for member in self.members:
            found[member.env, member.group].append(member.record)
        places = {env: place for place, env in enumerate(self.envs)}
        return dict(sorted(found.items(), key=lambda item: places[item[0][0]]))

    @cached_property
    def trainings(self) -> dict[tuple[str, str], list[Repeat]]:
        """Each cell's. A seed counts once, as under `repeats=3,5`, since it trains the same."""

        def pooled(runs: list[RunRecord]) -> list[Repeat]:
            folders = (run.folder() for run in runs if run.state == "complete")
            repeats = (r for folder in folders for r in read_repeats(folder))
            return list({repeat.seed: repeat for repeat in repeats}.values())

        return {cell: pooled(runs) for cell, runs in self.cells.items()}

    @cached_property
    def standings(self) -> Standings:
        return Standings({cell: list(self.scores(*cell).values()) for cell in self.cells})

    def scores(self, env: str, group: str) -> dict[int, float]:
        """The finite test returns, by training seed."""
        returns = ((r.seed, r.test_return) for r in self.trainings.get((env, group), ()))
        return {seed: x for seed, x in returns if x is not None and math.isfinite(x)}


def swept_values(run: RunRecord) -> Values:
    """From the overrides that name its job, since params do not say which `experiment=` it had."""
    overrides = (word.partition("=") for word in _OVERRIDE.findall(run.tags.get(Tag.JOB, run.name)))
    return {key.lstrip("+"): _value(value) for key, equals, value in overrides if equals}


def _value(typed: str) -> Any:
    with suppress(ValueError):
        return json.loads(typed.lower() if typed in ("True", "False") else typed)
    is_quoted = len(typed) > 1 and typed[0] == typed[-1] and typed[0] in "'\""
    return re.sub(r"\\(\W)", r"\1", typed[1:-1] if is_quoted else typed)


def _in_sweep_order(runs: Sequence[tuple[RunRecord, Values]]) -> list[tuple[RunRecord, Values]]:
    """Each key's values in the order in which they first started. Workers shuffle the rest."""
    places: dict[str, dict[str, int]] = defaultdict(dict)
    for _, values in runs:
        for key, value in values.items():
            places[key].setdefault(repr(value), len(places[key]))
    return sorted(runs, key=lambda run: [places[k][repr(v)] for k, v in run[1].items()])


_Task = tuple[str, frozenset[tuple[str, str]]]
"""An env's name, and the params that decide its test returns."""


def _task(run: RunRecord) -> _Task:
    params = (item for item in run.params.items() if _TASK_PARAM.match(item[0]))
    return run.env, frozenset(item for item in params if item[1] not in ("null", "{}", "[]"))


def _env_keys(keys: list[str], tasks: list[_Task], points: list[Values]) -> list[str]:
    """The keys that only choose the env. `experiment=` may do that, or choose the method."""

    def follows_the_env(key: str) -> bool:
        seen = {(t, repr(p[key])) for t, p in zip(tasks, points, strict=True) if key in p}
        return 1 < len(seen) == len({task for task, _ in seen})

    return [k for k in keys if k == "env" or (_MAY_CHOOSE_ENV.match(k) and follows_the_env(k))]


def _distinguishing(tasks: set[_Task]) -> dict[_Task, dict[str, str]]:
    """The params in which each env differs from another of its name."""
    shared: dict[str, frozenset[tuple[str, str]]] = {}
    for name, params in tasks:
        shared[name] = shared.get(name, params) & params
    return {(name, params): dict(sorted(params - shared[name])) for name, params in tasks}


def _only(values: Values, keys: Sequence[str]) -> Values:
    return {key: values[key] for key in keys if key in values}


def _env_label(name: str, params: Mapping[str, str]) -> str:
    short = {key.removeprefix("env.").removeprefix("kwargs."): v for key, v in params.items()}
    return f"{name} ({_label(short)})" if params else name


def _label(values: Mapping[str, Any]) -> str:
    return ", ".join(
        text.exact(value) if key == SOURCE else f"{key}={text.exact(value)}"
        for key, value in values.items()
    )
