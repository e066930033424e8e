"""The tags and params of a run, in a form that MLflow accepts whatever the user wrote."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, cast

from evosearch.core.secrets import redact
from evosearch.core.tags import Tag
from evosearch.results.records import Role, RunRecord, State
from evosearch.tracking.artifacts import check_format

NAME_LIMIT = 250
_VALUE_LIMIT = 6000


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def as_text(value: Any, limit: int = _VALUE_LIMIT) -> str:
    """Too long a text loses its middle, since a traceback says most at its end."""
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    text = redact(text).encode(errors="backslashreplace").decode()
    if len(text) <= limit:
        return text
    gap = f" ...{_digest(text)}... "
    kept = (limit - len(gap)) // 2
    return text[:kept] + gap + text[-kept:]


def as_key(key: str) -> str:
    """A key that had to change gets a digest, so that two keys never become one."""
    key = as_text(key)
    if re.fullmatch(r"\w[\w.\- ]*(/\w[\w.\- ]*)*", key) and len(key) <= NAME_LIMIT:
        return key
    return re.sub(r"^\W|[^\w.\- ]", "_", key)[: NAME_LIMIT - 9] + "_" + _digest(key)


def as_fields(values: Mapping[str, Any]) -> dict[str, str]:
    return {as_key(key): as_text(value) for key, value in values.items()}


class StoredRun(NamedTuple):
    """A run as MLflow has it."""

    run_id: str
    start_time: int
    lifecycle_stage: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]


def make_record(run: StoredRun, folder: Callable[[], Path]) -> RunRecord:
    check_format(int(run.tags[Tag.FORMAT]), f"Run {run.run_id}")
    return RunRecord(
        run_id=run.run_id,
        name=run.tags[Tag.NAME],
        env=run.tags[Tag.ENV],
        role=cast(Role, run.tags[Tag.ROLE]),
        state=cast(State, run.tags[Tag.STATE]),
        started=datetime.fromtimestamp(run.start_time / 1000, UTC).astimezone(),
        params=run.params,
        metrics=run.metrics,
        tags=run.tags,
        folder=folder,
        deleted=run.lifecycle_stage == "deleted",
    )
