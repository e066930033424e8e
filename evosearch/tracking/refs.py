"""Finds the run that a REF names, in the working directory's store or in an exported folder."""

import json
from dataclasses import fields
from datetime import datetime
from functools import partial
from pathlib import Path

from evosearch import artifacts
from evosearch.errors import UserError
from evosearch.records import RunRecord
from evosearch.tracking.store import Store

_RECORD = "run.json"


def resolve(ref: str | Path) -> RunRecord:
    """An exported folder comes first, and then no store is opened."""
    if (folder := exported_folder(ref)) is not None:
        return read_record(folder)
    return Store(create=False).resolve(str(ref))


def exported_folder(ref: str | Path) -> Path | None:
    try:
        folder = Path(ref).expanduser().resolve()
        return folder if (folder / _RECORD).is_file() else None
    except (OSError, RuntimeError, ValueError):  # A study's name need not be a legal path.
        return None


def write_record(record: RunRecord, folder: Path) -> None:
    content = {f.name: getattr(record, f.name) for f in fields(record) if f.name != "folder"}
    content |= {"format": artifacts.FORMAT, "started": record.started.isoformat()}
    (folder / _RECORD).write_text(json.dumps(content, indent=2, sort_keys=True))


def read_record(folder: Path) -> RunRecord:
    content = artifacts.read_json(folder / _RECORD)
    try:
        content["started"] = datetime.fromisoformat(content["started"])
        return RunRecord(**content, folder=partial(Path, folder))
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{folder / _RECORD} is damaged ({error}). Export the run again.") from None
