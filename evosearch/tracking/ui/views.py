"""Links to MLflow's run table. A plain link cannot choose columns or charts; a saved view can."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

from evosearch.core.tags import Tag
from evosearch.results.records import RunRecord
from evosearch.tracking.errors import StoreError
from evosearch.tracking.fields import fits_a_filter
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
    search = " and ".join(
        f"tags.`{key}` = '{value}'" for key, value in tags.items() if fits_a_filter(value)
    )
    # A grid over envs may have runs in several experiments.
    newest = {run.env: run for run in runs if record.role in ("study", "grid")}
    envs_by_experiment = defaultdict(list)
    for env, run in sorted((newest or {record.env: record}).items()):
        envs_by_experiment[store.client.get_run(run.run_id).info.experiment_id].append(env)
    for experiment, envs in envs_by_experiment.items():
        params = _varying([run for run in runs if run.env in envs])
        table = _table(search, params, metric)
        title = f"{'Trials' if record.role == 'study' else 'Runs'} on {', '.join(envs)}, best first"
        name = f"{record.run_id}-table"
        if not _try_saving(store, experiment, name, table):
            order = {"orderByKey": table["orderByKey"], "orderByAsc": "false"}
            yield title, _link(experiment, searchFilter=search, **order)
            continue
        yield title, _link(experiment, viewStateShareKey=name)
        name = f"{record.run_id}-chart"
        if params and _try_saving(store, experiment, name, table | _chart(params, metric)):
            link = _link(experiment, viewStateShareKey=name, compareRunsMode="CHART")
            yield "Parallel coordinates", link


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


def _try_saving(store: Store, experiment: str, name: str, view: dict[str, Any]) -> bool:
    """Gives False for another user's experiment, or for a store that cannot be written to."""
    client, tag = store.client, VIEW_TAG.format(name=name)
    with suppress(StoreError):
        owner = client.call(lambda: client.mlflow.get_experiment(experiment)).tags.get(Tag.USER)
        if client.experiments.is_own(owner):
            client.call(lambda: client.mlflow.set_experiment_tag(experiment, tag, json.dumps(view)))
            return True
    return False


def _link(experiment: str, **query: str) -> str:
    # Without the workflow type, a new browser opens MLflow's GenAI pages, which show no runs.
    text = urlencode({"workflowType": "machine_learning", **query}, quote_via=quote)
    return f"/#/experiments/{experiment}/runs?{text}"
