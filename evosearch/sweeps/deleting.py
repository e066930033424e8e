"""Deleting runs, grids and studies for good: first a plan that can be shown, then its execution."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from evosearch.cluster.storage import open_storage
from evosearch.core.secrets import MASK, redact
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.reporting import text
from evosearch.results.records import RunRecord
from evosearch.runs import refs
from evosearch.runs.recovery import is_abandoned
from evosearch.runs.studies import STUDY_FILE
from evosearch.settings.lookups import Secret, has_lookup
from evosearch.tracking.errors import StoreError, disk_errors
from evosearch.tracking.store import Store

_JOURNAL = "journal.log"


@dataclass
class Deletion:
    """All that goes with one REF."""

    subject: RunRecord
    runs: list[RunRecord]
    """The subject comes last, so that a deletion which is cut short can be asked for again."""
    folders: list[Path] = field(default_factory=list)
    """Checkpoints, and a journal that holds nothing else."""
    storages: list[str] = field(default_factory=list)
    """Optuna storages that lose this sweep's record, and keep the others."""
    stays: list[str] = field(default_factory=list)
    """Sentences on what the user may expect to go, but will not."""


def plan(store: Store, names: Sequence[str]) -> list[Deletion]:
    """Changes nothing. If one REF cannot be deleted, the error comes before any is."""
    subjects = {run.run_id: run for run in (refs.lookup(store, name) for name in names)}
    deletions = [_plan(store, run) for run in subjects.values() if run.parent not in subjects]
    if models := store.registered_models([run.run_id for d in deletions for run in d.runs]):
        raise UserError(
            f"MLflow's model registry uses these files, for {', '.join(models)}. "
            "Delete that there first."
        )
    return deletions


def carry_out(store: Store, deletions: Sequence[Deletion]) -> None:
    for deletion in deletions:
        # Planned anew, since a command may have resumed it while the user was being asked.
        now = _plan(store, store.get(deletion.subject.run_id))
        for location in now.storages:
            _forget(location, now.subject.run_id)
        for folder in now.folders:
            with disk_errors(folder):
                shutil.rmtree(folder)
        store.purge([run.run_id for run in now.runs])


def _plan(store: Store, subject: RunRecord) -> Deletion:
    parents = store.with_prefix(subject.parent, deleted=True) if subject.parent else []
    whole = parents[0] if parents else subject
    if whole.role == "study" and parents:
        raise UserError(
            f"{text.short_ref(subject.run_id)} is a {subject.role} of the study {whole.study}, "
            f"which needs it. To delete the whole study: {text.command('delete', whole.run_id)}"
        )
    is_sweep = subject.role in ("grid", "study")
    children = store.find(parent=subject.run_id, deleted=True) if is_sweep else []
    deletion = Deletion(subject, [*children, subject])
    if not all(map(store.owns, deletion.runs)):
        raise UserError(f"{subject.name} has runs of another user, so it cannot be deleted.")
    if whole.role not in ("grid", "study"):
        attempts = (store.files / "unfinished").glob("*/")
        deletion.folders = [path for path in attempts if path.name == subject.tags.get(Tag.ATTEMPT)]
        _require_stopped(subject, deletion.folders, is_all_here=True)
        return deletion

    home, checkpoints = _home(store, whole), store.sweep_checkpoints(whole.run_id)
    nodes = list(home.glob("nodes/*/")) if home else []
    # Only on a SQLite store must all of a sweep's processes be on this machine.
    _require_stopped(whole, nodes, is_all_here=store.database is not None and checkpoints.is_dir())
    if is_sweep:
        deletion.folders += [checkpoints] if checkpoints.is_dir() else []
        _plan_records(store, deletion, home)
    return deletion


def _require_stopped(run: RunRecord, workplaces: list[Path], is_all_here: bool) -> None:
    """A killed process leaves its run as running, and its folder with nobody holding the lock."""
    if not all(map(is_abandoned, workplaces)):
        raise UserError(f"{run.name} is running. Stop it, or wait for it to end.")
    if run.state == "running" and not (workplaces and is_all_here):
        raise UserError(
            f"{run.name} is running, as far as can be seen from here. If its process has died, "
            "start its command again and stop it with Ctrl-C."
        )


def _home(store: Store, parent: RunRecord) -> Path | None:
    """The sweep's folder. A grid's is found by its journal, since its run can be renamed."""
    if parent.role == "study":
        folders = [store.sweep_folder(str(parent.study))]
    else:
        journals = (store.files / "studies").glob(f"grid-*/{_JOURNAL}")
        folders = [path.parent for path in journals if parent.run_id.encode() in path.read_bytes()]
    return next(filter(Path.is_dir, folders), None)


def _plan_records(store: Store, deletion: Deletion, home: Path | None) -> None:
    """A sweep that was run again under its name shares its journal with the earlier one."""
    parent_id = deletion.subject.run_id
    if home:
        owners = set(_owners(str(home / _JOURNAL))) if (home / _JOURNAL).exists() else set()
        if owners <= {parent_id}:
            deletion.folders.append(home)
        elif parent_id in owners:
            deletion.storages.append(str(home / _JOURNAL))
    if location := _own_storage(store, deletion.subject):
        try:
            deletion.storages += [location] if parent_id in _owners(location) else []
        except StoreError:
            deletion.stays.append(
                f"Its trials stay in search.storage={redact(location.template)}, which cannot be "
                "opened from here. `optuna delete-study` removes them."
            )


def _own_storage(store: Store, parent: RunRecord) -> Secret | None:
    stored = store.read_file(parent.run_id, STUDY_FILE)
    location = json.loads(stored).get("storage") if stored else None
    return Secret.look_up(location) if location else None


def _owners(location: str) -> Iterator[str]:
    """The parent runs of the sweeps in a storage. One that does not exist is not created."""
    file = location.removeprefix("sqlite:///").partition("?")[0]
    is_missing = "://" not in file and not Path(file).expanduser().is_file()
    if is_missing or MASK in location or has_lookup(location):
        raise StoreError(f"Cannot open {location}.")
    with closing(open_storage(location)) as storage:
        studies = storage.with_retry(storage.optuna.get_all_studies)
    return filter(None, (study.system_attrs.get("parent") for study in studies))


def _forget(location: str, parent_id: str) -> None:
    with closing(open_storage(location)) as storage:

        def remove() -> None:
            optuna = storage.optuna
            for study in optuna.get_all_studies():
                if study.system_attrs.get("parent") == parent_id:
                    optuna.delete_study(optuna.get_study_id_from_name(study.study_name))
                    if (
                        "superseded" in study.system_attrs
                    ):  # It must still lead to the next edition.
                        stub = optuna.create_new_study(study.directions, study.study_name)
                        optuna.set_study_system_attr(stub, "superseded", True)

        storage.with_retry(remove)
