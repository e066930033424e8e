"""A study as reports and scripts see it.

A search leaves a copy of its record with its parent run, so readers need no access to its storage.
That copy says who won. Tags, which anyone can edit, only tell of trials that are newer than it.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.results.records import (
    FINISHED,
    Choice,
    Effect,
    JobStatus,
    RunRecord,
    Selection,
    State,
    StudyRecord,
    TrialRecord,
)
from evosearch.settings.search import RETIRED, SearchSettings
from evosearch.tracking import artifacts
from evosearch.tracking.errors import MissingRunError
from evosearch.tracking.store import Store
from evosearch.tuning.pooling import pooled
from evosearch.tuning.trials import DEFAULTS, Trial, pareto_front, ranked

STUDY_FILE = "study.json"
_RECORD_FILE = "record.json"


@dataclass(frozen=True)
class RecordCopy:
    record_id: str
    identity: dict[str, Any]
    state: State
    jobs: Sequence[JobStatus]
    choice: Choice | None = None

    def write(self, store: Store, parent_id: str) -> None:
        content = json.dumps({"format": artifacts.FORMAT, **asdict(self)})
        store.write_file(parent_id, _RECORD_FILE, content.encode())

    @classmethod
    def read(cls, store: Store, parent_id: str) -> "RecordCopy | None":
        """None for a study of evosearch 0.1, which has only its tags."""
        if (text := store.read_file(parent_id, _RECORD_FILE)) is None:
            return None
        content = json.loads(text)
        artifacts.check_format(content.pop("format"), f"Study {parent_id}")
        jobs, choice = [JobStatus(**job) for job in content["jobs"]], content.get("choice")
        return cls(**content | {"jobs": jobs, "choice": choice and Choice(**choice)})


def find_study(store: Store, name: str, *, mine: bool = False) -> RunRecord | None:
    """The parent run of the newest study of this name: the user's own, or else anyone's."""
    found = store.find(params={Tag.STUDY: name}) or store.find(role="study", study=name)
    parents = [run for run in found if run.study == name]
    parents = list(filter(store.owns, parents)) or ([] if mine else parents)
    return parents[-1] if parents else None


def as_recorded(
    store: Store, runs: Sequence[RunRecord], parents: Iterable[RunRecord]
) -> list[RunRecord]:
    """The runs, with what these studies' records say of them in place of their tags."""
    by_id = {run.run_id: run for run in runs}
    for parent in parents:
        if parent.role == "study" and (copy := RecordCopy.read(store, parent.run_id)):
            if parent.run_id in by_id:
                by_id[parent.run_id] = replace(parent, state=copy.state)
            for job in copy.jobs:
                if job.finished and job.run_id in by_id:
                    by_id[job.run_id] = run_of(store, job, parent, by_id[job.run_id])
    return list(by_id.values())


def read_study(store: Store, name: str) -> StudyRecord:
    if (parent := find_study(store, name)) is None:
        raise UserError(f"There is no study '{name}' here. `evosearch list` shows them all.")
    return study_of(store, parent)


def study_of(store: Store, parent: RunRecord) -> StudyRecord:
    folder = parent.folder()
    if not (folder / STUDY_FILE).exists():
        raise UserError(f"Study '{parent.study}' has no winner yet. Run its command again.")
    stored = json.loads((folder / STUDY_FILE).read_bytes())
    search = SearchSettings.parse({key: stored[key] for key in stored.keys() - RETIRED})
    copy = RecordCopy.read(store, parent.run_id)
    jobs, choice = read_jobs(store, parent, copy), copy.choice if copy else None
    parts = [(Trial.of(job), run) for job, run in jobs if job.role == "trial"]
    tried = pooled([part for part, _ in parts], search.envs)
    if search.trial_share != "auto":
        tried = [replace(trial, share=search.trial_share) for trial in tried]
    trials = _trial_records(tried, parts, choice.expected if choice else ())
    selections = tuple(_selections_on(search.envs, [run for _, run in jobs], trials, choice))
    seen = int(selections[-1].winner.tags[Tag.SELECTION]) if selections else -1
    return StudyRecord(
        name=str(parent.study),
        run=replace(parent, state=copy.state) if copy else parent,
        settings=artifacts.read_settings(folder),
        search=search,
        trials=trials,
        selections=selections,
        provisional=sum(trial.state != "killed" for trial in trials) > seen,
        effects=cache(partial(_effects, search, tried)),
    )


def read_jobs(
    store: Store, parent: RunRecord, copy: RecordCopy | None
) -> list[tuple[JobStatus, RunRecord]]:
    """Each job of the study that has a run, oldest first."""
    runs = {run.run_id: run for run in store.find(parent=parent.run_id, deleted=True)}
    recorded = {job.name: job for job in copy.jobs if job.run_id} if copy else {}
    settled = {job.run_id for job in recorded.values() if job.finished}
    tagged = {}
    # Of two runs for one job, the one that counts comes last.
    for run in sorted(runs.values(), key=lambda run: (run.state in FINISHED, not run.deleted)):
        if run.run_id not in settled and (copy is None or run.role == "trial"):
            with suppress(KeyError, ValueError):
                job = _tagged_job(run)
                tagged[job.name] = job
    jobs = recorded | tagged | {name: job for name, job in recorded.items() if job.finished}
    shown = [(job, run_of(store, job, parent, runs.get(str(job.run_id)))) for job in jobs.values()]
    return sorted(shown, key=lambda pair: pair[1].started)


def run_of(
    store: Store, job: JobStatus, parent: RunRecord, run: RunRecord | None = None
) -> RunRecord:
    """The job's run, with what the record says of it in place of its tags."""
    run_id = str(job.run_id)

    def refuse() -> Path:
        raise UserError(
            f"The run of {job.name} was purged from MLflow, with its files. If it is the newest "
            "winner or baseline, the study's command trains it again."
        )

    try:
        run = run or store.get(run_id)
    except MissingRunError:
        run = RunRecord(
            run_id,
            job.name,
            parent.env,
            job.role,
            job.state,
            parent.started,
            {},
            {},
            {},
            refuse,
            deleted=True,
        )
    known = {Tag.PARENT: parent.run_id, Tag.STUDY: parent.study, Tag.REASON: job.reason}
    tags = run.tags | job.tags | {key: value for key, value in known.items() if value}
    return replace(run, role=job.role, state=job.state, tags=tags)


def _tagged_job(run: RunRecord) -> JobStatus:
    """The mean stands in for the scores seed by seed. Raises an error if the tags make no sense."""
    keys = Tag.TRIAL, Tag.PARAMS, Tag.REFERENCE, Tag.SHARE, Tag.POSITION, Tag.SELECTION
    tags = {key: run.tags[key] for key in keys if key in run.tags}
    scores = [run.metrics["objective"]] if "objective" in run.metrics else []
    outcome = run.state, run.run_id, scores, run.metrics.get("steps_to_threshold")
    job = JobStatus(run.tags[Tag.JOB], run.role, tags, *outcome, reason=run.reason, attempts=1)
    if job.role == "trial":
        job = job.on(run.env if job.name.endswith(f" on {run.env}") else None)
        return replace(job, name=Trial.of(job).job.name)
    return replace(job, tags={key: str(int(tags[key])) for key in (Tag.TRIAL, Tag.SELECTION)})


def _trial_records(
    trials: Sequence[Trial],
    parts: Sequence[tuple[Trial, RunRecord]],
    expected: Sequence[float | None],
) -> tuple[TrialRecord, ...]:
    front = {trial.number for trial in pareto_front(trials)}
    by_number = defaultdict(list)
    for part, run in parts:
        by_number[part.number].append((part, run))

    def whole(trial: Trial) -> TrialRecord:
        own = by_number[trial.number]
        run = min((run for _, run in own), key=lambda run: run.state != "failed")
        return replace(
            _trial_record(trial, run),
            on_front=trial.number in front,
            expected=expected[trial.number] if trial.number < len(expected) else None,
            envs={part.env: _trial_record(part, run) for part, run in own if part.env},
        )

    return tuple(map(whole, ranked(trials)))


def _trial_record(trial: Trial, run: RunRecord) -> TrialRecord:
    return TrialRecord(
        number=trial.number,
        state=trial.state,
        params=trial.params,
        score=trial.score if trial.scores else None,
        reference=trial.reference,
        run=run,
        steps_to_threshold=trial.steps_to_threshold,
        share=trial.share,
    )


def _selections_on(
    envs: Sequence[str],
    runs: Sequence[RunRecord],
    trials: Sequence[TrialRecord],
    choice: Choice | None,
) -> Iterator[Selection]:
    """With several envs, a selection counts once it has been tested on all of them."""
    if not envs:
        yield from _selections(runs, trials, choice)
    tested: dict[str, dict[str, Selection]] = defaultdict(dict)
    for env in envs:
        own = [run for run in runs if run.tags.get(Tag.ENV) == env]
        for part in _selections(own, trials, choice):
            tested[part.winner.tags[Tag.SELECTION]][env] = part
    for parts in tested.values():
        if len(parts) == len(envs):
            yield replace(parts[envs[0]], envs=parts)


def _selections(
    runs: Sequence[RunRecord], trials: Sequence[TrialRecord], choice: Choice | None
) -> Iterator[Selection]:
    by_number = {trial.number: trial for trial in trials}
    winners = [run for run in runs if run.role == "winner" and run.state == "complete"]
    for winner in sorted(winners, key=lambda run: int(run.tags[Tag.SELECTION])):
        number = int(winner.tags[Tag.TRIAL])
        peers = [run for run in runs if run.tags.get(Tag.SELECTION) == winner.tags[Tag.SELECTION]]
        baselines = (run for run in peers if run.role == "baseline" and run.state in FINISHED)
        baseline = winner if number == DEFAULTS else next(baselines, None)
        if baseline and number in by_number:
            finalists = tuple(run for run in peers if run.role == "finalist")
            is_newest = choice and str(choice.trials) == winner.tags[Tag.SELECTION]
            noise = choice.noise if choice and is_newest else None
            yield Selection(by_number[number], finalists, winner, baseline, noise)


def _effects(search: SearchSettings, trials: Sequence[Trial]) -> list[Effect]:
    from evosearch.tuning.effects import effects  # Optuna and scikit-learn are slow to import.
    from evosearch.tuning.space import read_space

    return effects(read_space(search.space), trials)
