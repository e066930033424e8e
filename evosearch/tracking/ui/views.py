"""Links to MLflow's run table. A plain link cannot choose columns or charts; a saved view can."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from evosearch.core.tags import Tag
from evosearch.results.records import RunRecord
from evosearch.tracking import swept
from evosearch.tracking.errors import StoreError
from evosearch.tracking.fields import as_key, fits_a_filter
from evosearch.tracking.internals import VIEW_TAG
from evosearch.tracking.metrics import SCORE
from evosearch.tracking.store import Store

_SPACE = "search.space."


class _Column(NamedTuple):
    kind: str
    name: str
    is_whole: bool = True
    """Whether it has a value in every run."""

    def __str__(self) -> str:
        return f"{self.kind}.`{self.name}`"


def save_views(store: Store, record: RunRecord) -> Iterator[tuple[str, str]]:
    """Gives each view's title, and its link from the server's root on."""
    if record.role == "study":
        tags, metric = {Tag.PARENT: record.run_id, Tag.ROLE: "trial"}, SCORE
    elif record.role == "grid":
        tags, metric = {Tag.PARENT: record.run_id}, "test/return"
    else:
        tags, metric = {Tag.ENV: record.env, Tag.ROLE: record.role}, "test/return"
    runs = store.find(tags=tags)
    search = " and ".join(
        f"tags.`{key}` = '{value}'" for key, value in tags.items() if fits_a_filter(value)
    )
    # A grid over envs may have runs in several experiments.
    newest = {run.env: run for run in runs if record.role in ("study", "grid")}
    envs_by_experiment = defaultdict(list)
    for env, run in sorted((newest or {record.env: record}).items()):
        envs_by_experiment[store.client.get_run(run.run_id).info.experiment_id].append(env)
    for experiment, envs in envs_by_experiment.items():
        shown = [run for run in runs if run.env in envs]
        columns = [_column(key, shown) for key in _keys(record, shown)]
        view = _table(search, columns, metric) | (_charts(columns, metric) if columns else {})
        title = f"{'Trials' if record.role == 'study' else 'Runs'} on {', '.join(envs)}, best first"
        name = f"{record.run_id}-table"
        if not _try_saving(store, experiment, name, view):
            order = {"orderByKey": view["orderByKey"], "orderByAsc": "false"}
            yield title, _link(experiment, searchFilter=search, **order)
            continue
        yield title, _link(experiment, viewStateShareKey=name)
        if columns:
            link = _link(experiment, viewStateShareKey=name, compareRunsMode="CHART")
            yield "Parallel coordinates", link
    if record.role == "study":
        experiment = store.client.get_run(record.run_id).info.experiment_id
        yield "The study, and its winner", _link(experiment, f"/{record.run_id}")


def _keys(record: RunRecord, runs: Sequence[RunRecord]) -> list[str]:
    """A study's searched keys, or else the params that tell the runs apart."""
    if space := [key.removeprefix(_SPACE) for key in record.params if key.startswith(_SPACE)]:
        others = {as_key(key) for run in runs for key in swept.trial_values(run.tags)}
        # A group has no param of its own.
        named = (f"{k}.name" if f"{k}.name" in record.params else k for k in (*space, *others))
        return sorted(set(named))
    keys = sorted({key for run in runs for key in run.params})
    counts = {key: len({run.params[key] for run in runs if key in run.params}) for key in keys}
    return sorted((key for key in keys if counts[key] > 1), key=lambda key: -counts[key])


def _column(key: str, runs: Sequence[RunRecord]) -> _Column:
    """The key's metric, which sorts as a number, if every run that used the key has one."""
    used = [run for run in runs if run.params.get(key, swept.NO_EFFECT) != swept.NO_EFFECT]
    kind = "metrics" if all(key in run.metrics for run in used) else "params"
    return _Column(kind, key, len(used) == len(runs))


def _table(search: str, columns: Sequence[_Column], metric: str) -> dict[str, Any]:
    score, *others = (_Column("metrics", m) for m in (metric, "validation/return", "env_steps"))
    ordered = [score, *columns, *others, _Column("tags", Tag.STATE)]
    return {
        "searchFilter": search,
        "orderByKey": str(score),
        "orderByAsc": False,
        "selectedColumns": list(map(str, ordered)),
        "columnOrder": list(map(str, ordered)),
        "columnWidths": {str(column): max(90, 20 + 7 * len(column.name)) for column in columns},
        "runsHiddenMode": "SHOW_ALL",
    }


def _charts(columns: Sequence[_Column], metric: str) -> dict[str, Any]:
    """MLflow draws only the runs that have a value on every axis. So the keys that every run used
    get a chart of their own."""
    shared = {"deleted": False, "isGenerated": False}
    section = {"uuid": "settings", "name": "Settings", "display": True, "columns": 1}
    whole = [column for column in columns if column.is_whole]
    choices = [columns, whole] if 0 < len(whole) < len(columns) else [columns]
    charts = [
        {
            "uuid": f"parallel-{index}",
            "type": "PARALLEL",
            "metricSectionId": section["uuid"],
            "selectedParams": [column.name for column in axes if column.kind == "params"],
            "selectedMetrics": [*(c.name for c in axes if c.kind == "metrics"), metric],
        }
        | shared
        for index, axes in enumerate(choices)
    ]
    return {"compareRunSections": [section | shared], "compareRunCharts": charts}


def _try_saving(store: Store, experiment: str, name: str, view: dict[str, Any]) -> bool:
    """Gives False for another user's experiment, or for a store that cannot be written to."""
    client, tag = store.client, VIEW_TAG.format(name=name)
    with suppress(StoreError):
        owner = client.call(lambda: client.mlflow.get_experiment(experiment)).tags.get(Tag.USER)
        if client.experiments.is_own(owner):
            client.call(lambda: client.mlflow.set_experiment_tag(experiment, tag, json.dumps(view)))
            return True
    return False


def _link(experiment: str, page: str = "", **query: str) -> str:
    # Without the workflow type, a new browser opens MLflow's GenAI pages, which show no runs.
    text = urlencode({"workflowType": "machine_learning", **query}, quote_via=quote)
    return f"/#/experiments/{experiment}/runs{page}?{text}"
