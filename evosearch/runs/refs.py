"""Finds the run that a REF names, in the working directory's store or in an exported folder."""

import json
import re
from dataclasses import fields
from datetime import datetime
from functools import partial
from pathlib import Path

from evosearch.core.secrets import redact
from evosearch.errors import UserError
from evosearch.results.records import RunRecord
from evosearch.runs.studies import find_study, study_of
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store

_RECORD = "run.json"


def resolve(ref: str | Path) -> RunRecord:
    """An exported folder comes first, and then no store is opened."""
    if (folder := exported_folder(ref)) is not None:
        return read_record(folder)
    return resolve_in(Store(create=False), str(ref))


def lookup(store: Store, ref: str) -> RunRecord:
    """The run with this id or prefix of one, or the parent run of the study of this name."""
    if study := find_study(store, ref):
        return study
    matches = store.with_prefix(ref.lower()) if re.fullmatch("[0-9a-fA-F]+", ref) else []
    if len(matches) == 1:
        return matches[0]
    if matches:
        examples = ", ".join(match.run_id for match in matches[:3])
        raise UserError(f"{len(matches)} run ids start with {ref} ({examples}). Give more of it.")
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
    if record.role != "study":
        return record
    if selections := study_of(store, record).selections:
        return selections[-1].winner
    raise UserError(
        f"The study {record.study!r} has no winner yet. Run its command again to finish it, "
        "or give the id of one of the trials that `evosearch list STUDY` shows."
    )


def subject(store: Store, ref: str | None) -> RunRecord:
    """The study, grid or plain run to show: that of `ref`, or else the newest, studies first."""
    if ref is not None:
        record = lookup(store, ref)
        return store.get(record.parent) if record.parent else record
    records = store.find(role="study") or store.find()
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
