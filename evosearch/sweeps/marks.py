"""Points out a study's winner in MLflow. This is only for show: nothing reads it back."""

import re

from evosearch.core.tags import Tag
from evosearch.reporting import text
from evosearch.reporting.trials import marks, settings_table
from evosearch.reporting.verdict import judge
from evosearch.results.records import RunRecord, StudyRecord
from evosearch.tracking.metrics import NOISE
from evosearch.tracking.store import Store

_START, _END = "<!-- evosearch -->", "<!-- /evosearch -->"
_REMARKS = re.compile(r" \((defaults|\w+ alone|(earlier )?winner|superseded|, )+\)$")


def mark_runs(store: Store, study: StudyRecord) -> None:
    """A name or a description that the user has written is kept."""
    *earlier, newest = study.selections
    stored = {run.run_id: run for run in store.find(parent=study.run.run_id, deleted=True)}
    if newest.noise is not None:
        for run_id in {newest.winner.run_id, newest.baseline.run_id} & stored.keys():
            store.annotate(run_id, metrics={NOISE: newest.noise})

    remarks = {
        part.run.run_id: marks(study, trial)
        for trial in study.trials
        for part in trial.envs.values() or [trial]
    }
    superseded = [part for selection in earlier for part in selection.parts]
    remarks |= {run.run_id: ["superseded"] for s in superseded for run in (s.winner, s.baseline)}
    for run_id in remarks.keys() & stored.keys():
        _rename(store, stored[run_id], remarks[run_id])

    old = study.run.tags.get(Tag.DESCRIPTION, "")
    theirs = re.sub(f"{_START}.*{_END}", "", old, flags=re.DOTALL).strip()
    description = "\n\n".join([theirs, _START, *_description(study), _END]).strip()
    store.annotate(study.run.run_id, tags={Tag.DESCRIPTION: description})


def _rename(store: Store, run: RunRecord, remarks: list[str]) -> None:
    name = _REMARKS.sub("", run.name)
    marked = f"{name} ({', '.join(remarks)})" if remarks else name
    if name == run.tags.get(Tag.JOB) and marked != run.name:
        store.annotate(run.run_id, tags={Tag.NAME: marked})


def _description(study: StudyRecord) -> list[str]:
    """Paragraphs of Markdown."""
    newest = study.selections[-1]
    runs = {"the winner": newest.winner, "its trial": newest.trial.run}
    if newest.baseline.run_id != newest.winner.run_id:
        runs["the defaults on the same seeds"] = newest.baseline
    if newest.envs:
        runs = {f"the winner on {env}": part.winner for env, part in newest.envs.items()}
    links = ", ".join(f"[{_as_text(label)}](#/runs/{run.run_id})" for label, run in runs.items())
    return [
        f"**{_as_text(judge(study).headline)}** Open {links}.",
        "The metrics below are the winner's, but the params are the defaults and the search space. "
        "The winner's settings are in this table, and the artifact `report.html` says more.",
        _markdown(settings_table(study, newest.trial)),
    ]


def _as_text(words: str) -> str:
    """The name of an env or of a metric must not become Markdown."""
    return re.sub(r"[\\`*\[\]<>]", r"\\\g<0>", words)


def _markdown(table: text.Table) -> str:
    cells = ([f"`{re.sub(r'[`|]', ' ', cell)}`" for cell in row] for row in table.rows)
    rows = [table.header, ["---"] * len(table.header), *cells]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
