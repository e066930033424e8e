"""Saved views of MLflow's run table. A plain link cannot choose columns or charts; these can."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from evosearch.core.tags import Tag
from evosearch.results.records import RunRecord
from evosearch.tracking.internals import VIEW_TAG
from evosearch.tracking.metrics import SCORE
from evosearch.tracking.store import Store

_MOST_PARAMS = 8


def save_views(store: Store, record: RunRecord) -> Iterator[tuple[str, str]]:
    """Gives each view's title, and its link from the server's root on."""
    if record.role == "study":
        tags, metric = {Tag.PARENT: record.run_id, Tag.ROLE: "trial"}, SCORE
    elif record.role == "grid":
        tags, metric = {Tag.PARENT: record.run_id}, "test/return"
    else:
        tags, metric = {Tag.ENV: record.env, Tag.ROLE: record.role}, "test/return"
    runs = store.find(tags=tags)
    tags.pop(Tag.ENV, None)  # The experiment says that, and only ids and roles enter a filter.
    search = " and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items())
    # A grid over envs has runs in several experiments.
    for env in sorted({run.env for run in runs}) or [record.env]:
        params = _varying([run for run in runs if run.env == env])
        table = _table(search, params, metric)
        name = f"{record.run_id}-table"
        kind = "Trials" if record.role == "study" else "Runs"
        yield f"{kind} on {env}, best first", _save(store, env, name, table)
        if params:
            link = _save(store, env, f"{record.run_id}-chart", table | _chart(params, metric))
            yield "Parallel coordinates", f"{link}&compareRunsMode=CHART"


def _varying(runs: Sequence[RunRecord]) -> list[str]:
    """The params that tell the runs apart, those with the most values first."""
    keys = sorted({key for run in runs for key in run.params})
    counts = {key: len({run.params[key] for run in runs if key in run.params}) for key in keys}
    varying = [key for key in keys if counts[key] > 1]
    return sorted(varying, key=lambda key: -counts[key])[:_MOST_PARAMS]


def _table(search: str, params: list[str], metric: str) -> dict[str, Any]:
    metrics = [metric, "validation/return", "env_steps"]
    columns = [f"metrics.`{name}`" for name in metrics] + [f"params.`{key}`" for key in params]
    return {
        "searchFilter": search,
        "orderByKey": f"metrics.`{metric}`",
        "orderByAsc": False,
        "selectedColumns": [*columns, f"tags.`{Tag.STATE}`"],
        "runsHiddenMode": "SHOW_ALL",
    }


def _chart(params: list[str], metric: str) -> dict[str, Any]:
    shared = {"deleted": False, "isGenerated": False}
    section = {"uuid": "settings", "name": "Settings", "display": True, "columns": 1}
    chart = {
        "uuid": "parallel",
        "type": "PARALLEL",
        "metricSectionId": section["uuid"],
        "selectedParams": params,
        "selectedMetrics": [metric],
    }
    return {"compareRunSections": [section | shared], "compareRunCharts": [chart | shared]}


def _save(store: Store, env: str, name: str, view: dict[str, Any]) -> str:
    experiment = store.client.tag_experiment(env, VIEW_TAG.format(name=name), json.dumps(view))
    # Without the workflow type, a new browser opens MLflow's GenAI pages, which show no runs.
    query = f"workflowType=machine_learning&viewStateShareKey={name}"
    return f"/#/experiments/{experiment}/runs?{query}"
