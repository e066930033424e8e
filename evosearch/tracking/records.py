"""Finds a run and makes its record, whatever the user has done to its tags."""

import logging
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple, cast, get_args

from evosearch.core.tags import Tag
from evosearch.results.records import Role, RunRecord, State
from evosearch.tracking.artifacts import FORMAT
from evosearch.tracking.fields import NAME_LIMIT, as_text, fits_a_filter
from evosearch.tracking.metrics import OBJECTIVE, SCORE

log = logging.getLogger(__name__)

OUR_PARAMS = ("switchover", "budget.steps")
"""A run with these params is one of ours, even if it has lost its role."""
PARENT_PARAMS = {"study": Tag.STUDY, "grid": Tag.GRID}
"""The param that gives a parent run its role."""
CHOICES: dict[str, tuple[str, ...]] = {Tag.ROLE: get_args(Role), Tag.STATE: get_args(State)}

_FORMS = {key: "|".join(values) for key, values in CHOICES.items()} | {
    Tag.FORMAT: r"\d{1,9}",
    Tag.INIT_SHA256: "[0-9a-f]{64}",
    Tag.PARENT: "[0-9a-f]{32}",
    Tag.REPRODUCIBLE: "true|false",
    Tag.SELECTION: r"\d{1,9}",
    Tag.SHARE: r"0\.\d*[1-9]|\d(\.\d+)?e-\d\d",
    Tag.TRIAL: r"\d{1,9}",
    Tag.WEIGHTS_SHA256: "[0-9a-f]{64}",
}
_IN_A_STUDY = ("trial", "finalist", "winner", "baseline")


class StoredRun(NamedTuple):
    run_id: str
    start_time: int
    lifecycle_stage: str
    status: str
    user_id: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]

    @property
    def is_ours(self) -> bool:
        return Tag.ROLE in self.tags or all(key in self.params for key in OUR_PARAMS)

    @property
    def has_result(self) -> bool:
        return "env_steps" in self.metrics


def make_record(run: StoredRun, folder: Callable[[], Path]) -> RunRecord:
    tags = repaired_tags(run)
    if damaged := _damaged_tags(run, tags):
        _warn_once(
            f"Run {run.run_id[:8]} ({tags[Tag.NAME]}) has missing or wrong tags: "
            f"{', '.join(damaged)}. Its params and files are used instead."
        )
    if int(tags[Tag.FORMAT]) > FORMAT:
        _warn_once(f"Run {run.run_id[:8]} is tagged as stored by a newer evosearch. Upgrade it.")
    return RunRecord(
        run_id=run.run_id,
        name=tags[Tag.NAME],
        env=tags[Tag.ENV],
        role=cast(Role, tags[Tag.ROLE]),
        state=cast(State, tags[Tag.STATE]),
        started=datetime.fromtimestamp(run.start_time / 1000, UTC).astimezone(),
        params=run.params,
        metrics=run.metrics,
        tags=tags,
        folder=folder,
        deleted=run.lifecycle_stage == "deleted",
    )


def repaired_tags(run: StoredRun) -> dict[str, str]:
    """Drops nonsense, and fills in what a record needs from what cannot be edited."""
    tags = {
        key: value
        for key, value in run.tags.items()
        if key not in _FORMS or re.fullmatch(_FORMS[key], value)
    }
    tags[Tag.NAME] = tags.get(Tag.NAME) or run.run_id[:8]
    tags[Tag.ROLE] = _role(run, tags)
    tags[Tag.MLFLOW_USER] = run.user_id
    tags.setdefault(Tag.STATE, _state(run, tags[Tag.ROLE]))
    tags.setdefault(Tag.FORMAT, str(FORMAT))
    if Tag.STUDY in run.params:
        tags[Tag.STUDY] = run.params[Tag.STUDY]
    # The param of a parent over several envs lists them all, while its tag has the first.
    env = run.params.get("env.name")
    if env and (Tag.ENV not in tags or tags[Tag.ROLE] not in PARENT_PARAMS):
        tags[Tag.ENV] = as_text(env, NAME_LIMIT)
    tags.setdefault(Tag.ENV, "unknown")
    return tags


def _role(run: StoredRun, tags: dict[str, str]) -> str:
    for role, param in PARENT_PARAMS.items():
        if param in run.params:
            return role
    if Tag.ROLE in tags and not (tags[Tag.ROLE] in PARENT_PARAMS and run.has_result):
        return tags[Tag.ROLE]
    if Tag.PARENT in tags:
        named = (role for role in _IN_A_STUDY if tags[Tag.NAME].startswith(role))
        return next(named, "trial" if Tag.STUDY in tags else "run")
    # Parents that were stored without their param still have these marks.
    if "search.space" in run.params:
        return "study"
    return "grid" if re.fullmatch("grid-[0-9a-f]+", tags[Tag.NAME]) else "run"


def _state(run: StoredRun, role: str) -> str:
    if role == "trial" and OBJECTIVE in run.metrics and SCORE not in run.metrics:
        finished = "pruned"
    else:
        finished = "complete"
    return {"FINISHED": finished, "FAILED": "failed", "KILLED": "killed"}.get(run.status, "running")


def _damaged_tags(run: StoredRun, tags: dict[str, str]) -> list[str]:
    expected = {Tag.ENV, Tag.FORMAT, Tag.ROLE, Tag.STATE}
    if tags[Tag.ROLE] == "study" or (tags[Tag.ROLE] in _IN_A_STUDY and Tag.PARENT in tags):
        expected.add(Tag.STUDY)
    if run.has_result and run.status == "FINISHED" and tags[Tag.ROLE] not in PARENT_PARAMS:
        expected |= {Tag.BACKEND, Tag.REPRODUCIBLE, Tag.WEIGHTS_SHA256}
    checked = expected | (_FORMS.keys() & run.tags.keys())
    return sorted(key for key in checked if key not in run.tags or run.tags[key] != tags.get(key))


def filters(tags: Mapping[str, str], params: Mapping[str, str], prefix: str) -> list[str]:
    """MLflow filters that together find every run which matches once its tags are repaired.

    There are several because a filter has no `OR`. They may find other runs too.
    """
    exact = {key: value for key, value in tags.items() if key not in (*CHOICES, Tag.STUDY)}
    shared = [f"attributes.run_id LIKE '{prefix}%'"] if prefix else []
    for kind, wanted in (("tags", exact), ("params", params)):
        shared += [f"{kind}.`{k}` = '{v}'" for k, v in wanted.items() if fits_a_filter(k + v)]

    studies: list[list[str]] = [[]]
    if fits_a_filter(study := tags.get(Tag.STUDY, "")):
        studies = [[f"{kind}.`{Tag.STUDY}` = '{study}'"] for kind in ("tags", "params")]

    roles: list[list[str]] = [[]]
    if (role := tags.get(Tag.ROLE)) or not shared:
        others = set(CHOICES[Tag.ROLE]) - {role} if role else {""}
        roles = [
            [f"tags.`{Tag.ROLE}` != '{other}'" for other in sorted(others)],
            [f"tags.`{Tag.ROLE}` IS NULL", *(f"params.`{key}` != ''" for key in OUR_PARAMS)],
        ]
        roles += [[f"params.`{PARENT_PARAMS[role]}` != ''"]] if role in PARENT_PARAMS else []
    return [" AND ".join(shared + first + second) for first, second in product(studies, roles)]


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)
