"""Which study a search command goes on with, if any."""

import json
import re
import shlex
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from evosearch.cluster.coordinator import Coordinator
from evosearch.cluster.launchers import SHARED_STORE
from evosearch.cluster.trial_store import TrialStore
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.provenance.identity import digest
from evosearch.results.records import JobStatus, RunRecord, State
from evosearch.runs.studies import RecordCopy, find_study, read_jobs, study_of
from evosearch.sweeps.envs import joint_name
from evosearch.sweeps.plan import Plan
from evosearch.tracking.store import Store
from evosearch.tuning.trials import Trial

_TRIALS = re.compile(r"\+*(search\.trials|hydra\.sweeper\.n_trials)=")


def is_outdated(plan: Plan, store: Store, record: TrialStore) -> bool:
    """Whether the record has ceased to be that of the study of this name."""
    if record.has_other_trials and "identity" not in record.user_attrs:
        raise UserError(
            f"search.storage holds a study '{record.name}' that evosearch did not make. "
            "Choose another search.name."
        )
    if not record.parent_id:  # It is new, or evosearch 0.1 made it, or its making was cut short.
        return record.has_other_trials or bool(record.jobs())
    if plan.search.storage and not store.with_prefix(record.parent_id, deleted=True):
        raise UserError(
            f"Study '{plan.name}' has trials in Optuna's storage but no run in {store}. "
            "Start anew under another search.name. To join a search on another machine, both "
            f"need the same store. {SHARED_STORE}"
        )
    parent = find_study(store, plan.name, mine=True)
    if parent is None or parent.run_id != record.parent_id:
        return True
    copy = RecordCopy.read(store, parent.run_id)
    has_moved = copy is not None and copy.record_id != record.attrs["id"]
    # A journal that was cut short knows less than the store.
    known = {job.name for job in record.jobs() if job.attempts}
    is_behind = any(job.name not in known for job, _ in read_jobs(store, parent, copy))
    return has_moved or is_behind or _is_hopeless(record.state, record.jobs())


def require_same_identity(plan: Plan, stored: dict[str, Any]) -> None:
    differences = [
        f"  {key}: was {was}, now {now}"
        for key in sorted(stored | plan.identity)
        if (was := _shown(stored, key)) != (now := _shown(plan.identity, key))
    ]
    if differences:
        raise UserError(
            f"Study '{plan.name}' was started with other settings:\n"
            + "\n".join(differences)
            + "\nGo back to those, or choose another search.name."
        )


def study_to_adopt(plan: Plan, store: Store) -> RunRecord | None:
    """A study that the store has under this name, while its record is in another storage."""
    if (parent := find_study(store, plan.name, mine=True)) is None:
        return None
    copy = RecordCopy.read(store, parent.run_id)
    jobs = [job for job, _ in read_jobs(store, parent, copy)]
    if _is_hopeless(copy.state if copy else parent.state, jobs):
        return None
    if copy:
        require_same_identity(plan, copy.identity)
    elif jobs:
        raise UserError(
            f"Study '{plan.name}' was made by an earlier design of the search, and cannot be "
            f"extended. Choose another search.name, and add search.from={shlex.quote(plan.name)} "
            "to try its best settings first."
        )
    return parent


def begin_record(
    plan: Plan,
    store: Store,
    record: TrialStore,
    adopted: RunRecord | None,
    arguments: Sequence[str],
) -> None:
    """The parent's id is written last: a record without one is not used."""
    record.storage.optuna.set_study_user_attr(record.study_id, "identity", plan.identity)
    record.set("id", uuid.uuid4().hex)
    if adopted:
        _adopt_jobs(plan, store, record, adopted)
    record.set("parent", adopted.run_id if adopted else _new_parent(plan, store, arguments))


def update_command(
    plan: Plan, store: Store, coordinator: Coordinator[TrialStore], arguments: Sequence[str]
) -> None:
    """The stored command must resume all of the study. A program that extends it has no command,
    so the old one gets the new number of trials."""
    record, trials = coordinator.record, plan.search.trials
    if plan.size < max([len(record.trials), *(node.size for node in coordinator.others)]):
        return
    stored = store.get(record.parent_id).tags.get(Tag.COMMAND, "")
    if not arguments:
        with suppress(ValueError):  # Anyone can edit a tag.
            kept = [word for word in shlex.split(stored) if not _TRIALS.match(word)]
            arguments = [*kept, f"search.trials={trials}"] if kept else []
    if arguments and shlex.join(arguments) != stored:
        store.annotate(record.parent_id, tags={Tag.COMMAND: shlex.join(arguments)})


def retry_purged_tests(store: Store, record: TrialStore) -> bool:
    """Gives whether `mlflow gc` has removed the newest winner or baseline, to be trained again."""
    newest = str(record.attrs.get("selected"))
    purged = [
        job
        for job in record.jobs()
        if job.role in ("winner", "baseline") and job.tags[Tag.SELECTION] == newest
        if job.run_id and not store.with_prefix(job.run_id, deleted=True)
    ]
    for job in purged:
        record.set("state", ["killed", None])
        record.set("selected", None)
        record.put(replace(job, state="killed", run_id=None))
    return bool(purged)


def _adopt_jobs(plan: Plan, store: Store, record: TrialStore, parent: RunRecord) -> None:
    copy = RecordCopy.read(store, parent.run_id)
    jobs = read_jobs(store, parent, copy)
    envs = list(plan.parts)

    def place(job: JobStatus) -> int:
        return int(job.tags[Tag.TRIAL]) * len(envs) + envs.index(job.tags.get(Tag.ENV))

    for job in sorted((job for job, _ in jobs), key=place):
        if job.role == "trial":
            trial, space = Trial.of(job), plan.scheduler.space
            while len(record.trials) < place(job):
                number, index = divmod(len(record.trials), len(envs))
                record.add(gap := Trial(number, {}, env=envs[index]), space)
                record.put(replace(gap.job, state="failed", reason="Its run was lost."))
            record.add(trial, space)
        # Of a trial that only its tags tell of, the stored result is read when it is next taken.
        is_whole = job.state == "failed" or (job.finished and copy and job in copy.jobs)
        record.put(job if is_whole else replace(job, state="killed", is_training=False))
    if copy and copy.choice:
        record.set("choice", asdict(copy.choice))
    if jobs and (selections := study_of(store, parent).selections):
        record.set("selected", int(selections[-1].winner.tags[Tag.SELECTION]))


def _new_parent(plan: Plan, store: Store, arguments: Sequence[str]) -> str:
    tags = {Tag.IDENTITY: digest(plan.identity)}
    if arguments:
        tags[Tag.COMMAND] = shlex.join(arguments)
    # Unlike a tag, a param cannot be edited, so the study is always found by its name.
    params = {key: value for key, value in plan.identity.items() if key.startswith("search.")}
    # The parent shows the winner's score, which must not stand beside a searched key's default.
    params |= plan.search.space
    envs, settings = plan.search.envs, plan.settings
    if envs:  # It names the MLflow experiment.
        settings = settings.replace({"env.name": joint_name(envs)})
    return store.start(
        settings, "study", plan.name, study=plan.name, tags=tags, start=plan.start,
        params=params | {Tag.STUDY: plan.name},
    )  # fmt: skip


def _is_hopeless(state: State, jobs: Sequence[JobStatus]) -> bool:
    """A study that failed before any result starts anew, as a failed run does."""
    return state == "failed" and all(job.state != "complete" for job in jobs)


def _shown(identity: dict[str, Any], key: str) -> str:
    return json.dumps(identity[key], sort_keys=True) if key in identity else "not set"
