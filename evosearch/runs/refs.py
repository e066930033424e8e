"""Finds the run that a REF names, in the working directory's store or in an exported folder."""

import json
import re
from dataclasses import fields
from datetime import datetime
from functools import partial
from pathlib import Path

from evosearch.core.secrets import redact
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.results.records import RunRecord
from evosearch.runs.studies import as_recorded, find_study, study_of
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store

RUNS = "runs"
"""Where an exported grid has its runs."""
_RECORD = "run.json"


def resolve(ref: str | Path) -> RunRecord:
    """An exported folder comes first, and then no store is opened."""
    if (folder := exported_folder(ref)) is not None:
        return read_record(folder)
    return resolve_in(Store(create=False), str(ref))


def find(ref: str | Path) -> RunRecord:
    """As `resolve`, but a study stands for itself."""
    folder = exported_folder(ref)
    return read_record(folder) if folder else lookup(Store(create=False), str(ref))


def runs_of(record: RunRecord) -> list[RunRecord]:
    """A grid's runs, oldest first, or a study's winner on each env. A run has only itself."""
    if record.role == "study":
        return _winners(Store(create=False), record)
    if record.role != "grid":
        return [record]
    if folder := exported_folder(record.folder()):
        exported = (read_record(path.parent) for path in folder.glob(f"{RUNS}/*/{_RECORD}"))
        runs = sorted(exported, key=lambda run: (run.started, run.run_id))
    else:
        runs = Store(create=False).find(parent=record.run_id)
    if not runs:
        raise UserError(f"The grid {record.name} has no runs. Its command starts them.")
    return runs


def lookup(store: Store, ref: str) -> RunRecord:
    """The study of this name, else the one run with this id, prefix of an id, or name.

    An id also finds a deleted run, since a study's winner stays its winner.
    """
    if study := find_study(store, ref):
        return study
    matches = []
    if re.fullmatch("[0-9a-fA-F]+", ref):
        matches = store.with_prefix(ref.lower()) or store.with_prefix(ref.lower(), deleted=True)
    if len(matches) > 1:
        examples = ", ".join(match.run_id for match in matches[:3])
        raise UserError(f"{len(matches)} run ids start with {ref} ({examples}). Give more of it.")
    named = store.find(tags={Tag.NAME: ref}) if ref not in (m.run_id for m in matches) else []
    if matches and (others := [run for run in named if run.run_id != matches[0].run_id]):
        raise UserError(
            f"{ref!r} is the name of the run {others[-1].run_id}, and the start of the id "
            f"{matches[0].run_id}. Give more of the id of the one that you mean."
        )
    matches = matches or named
    if len(matches) > 1 and any(run.role != "grid" for run in matches):
        raise UserError(f"{len(matches)} runs are named {ref!r}. Give the id of one.")
    if matches:  # A grid that was run several times goes by its newest run, as a study does.
        run = matches[-1]
        parents = store.with_prefix(run.parent, deleted=True) if run.parent else [run]
        return as_recorded(store, [run], parents)[0]
    if store.database and store.database.revision() is None:
        raise UserError(
            f"Cannot find {redact(ref)!r}: there is no store at {store}. Run this in the folder "
            "where you trained, or give an exported folder."
        )
    raise UserError(
        f"No run or study in {store} matches {redact(ref)!r}. `evosearch list` shows them."
    )


def resolve_in(store: Store, ref: str) -> RunRecord:
    """As `lookup`, but a study stands for its newest winner."""
    record = lookup(store, ref)
    return _winners(store, record)[0] if record.role == "study" else record


def _winners(store: Store, record: RunRecord) -> list[RunRecord]:
    if selections := study_of(store, record).selections:
        return [part.winner for part in selections[-1].parts]
    raise UserError(
        f"The study {record.study!r} has no winner yet. Run its command again to finish it, "
        "or give the id of one of the trials that `evosearch list STUDY` shows."
    )


def subject(store: Store, ref: str | None) -> RunRecord:
    """The study, grid or plain run to show: that of `ref`, or else the newest, studies first."""
    if ref is not None:
        record = lookup(store, ref)
        parents = store.with_prefix(record.parent) if record.parent else []
        return parents[0] if parents else record
    records = store.find()
    records = list(filter(store.owns, records)) or records
    records = [run for run in records if run.role == "study"] or records
    if not records:
        raise UserError(
            f"There are no runs in {store}. Run this in the folder where you trained, or start "
            "with `evosearch -m search=hybrid`."
        )
    return subject(store, records[-1].run_id)


def exported_folder(ref: str | Path) -> Path | None:
    try:
        folder = Path(ref).expanduser().resolve()
        return folder if (folder / _RECORD).is_file() else None
    except (OSError, RuntimeError, ValueError):  # A study's name need not be a legal path.
        return None


def write_record(record: RunRecord, folder: Path) -> None:
    content = {
        f.name: getattr(record, f.name)
        for f in fields(record)
        if f.name not in ("folder", "deleted")
    }
    content |= {"format": artifacts.FORMAT, "started": record.started.isoformat()}
    (folder / _RECORD).write_text(json.dumps(content, indent=2, sort_keys=True))


def read_record(folder: Path) -> RunRecord:
    content = artifacts.read_json(folder / _RECORD)
    try:
        content["started"] = datetime.fromisoformat(content["started"])
        return RunRecord(**content, folder=partial(Path, folder))
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{folder / _RECORD} is damaged ({error}). Export the run again.") from None
