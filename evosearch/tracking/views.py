"""Saved views of MLflow's run table. A plain link cannot choose columns or charts; these can."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from evosearch.errors import UserError
from evosearch.records import RunRecord
from evosearch.tracking import fields
from evosearch.tracking.metrics import SCORE
from evosearch.tracking.store import Store

_MOST_PARAMS = 8


def subject(store: Store, ref: str | None) -> RunRecord:
    """The study, grid or plain run to show: that of `ref`, or else the newest, studies first."""
    if ref is not None:
        record = store.lookup(ref)
        return store.get(record.parent) if record.parent else record
    records = store.find(role="study") or store.find()
    if not records:
        raise UserError(
            f"There are no runs in {store}. Run this in the folder where you trained, or start "
            "with `evosearch -m search=hybrid`."
        )
    return subject(store, records[-1].run_id)


def save_views(store: Store, record: RunRecord) -> Iterator[tuple[str, str]]:
    """Gives each view's title, and its link from the server's root on."""
    if record.role == "study":
        tags, metric = {fields.PARENT: record.run_id, fields.ROLE: "trial"}, SCORE
    elif record.role == "grid":
        tags, metric = {fields.PARENT: record.run_id}, "test/return"
    else:
        tags, metric = {fields.ENV: record.env, fields.ROLE: record.role}, "test/return"
    runs = store.find(tags=tags)
    tags.pop(fields.ENV, None)  # The experiment says that, and only ids and roles enter a filter.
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
        "selectedColumns": [*columns, f"tags.`{fields.STATE}`"],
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
    experiment = store.client.tag_experiment(
        env, f"mlflow.sharedViewState.{name}", json.dumps(view)
    )
    # Without the workflow type, a new browser opens MLflow's GenAI pages, which show no runs.
    query = f"workflowType=machine_learning&viewStateShareKey={name}"
    return f"/#/experiments/{experiment}/runs?{query}"
