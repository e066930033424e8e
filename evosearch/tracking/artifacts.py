"""The files of a run. A store's artifact folder and an exported folder hold the same ones."""

import json
from pathlib import Path
from typing import Any

from evosearch.config.files import from_yaml, to_yaml
from evosearch.errors import UserError
from evosearch.policies.saved import SavedPolicy
from evosearch.provenance import versions
from evosearch.results.training import Point, Repeat, Result
from evosearch.settings.run import Settings

FORMAT = 2
"""Raised whenever stored data changes in a way that older versions would misread."""

CONFIG = "config.yaml"
MODEL = "model"
POLICY = "policy.safetensors"
REPEATS = "repeats.json"
START = "start.safetensors"


def check_format(version: int, subject: str) -> None:
    if version > FORMAT:
        raise UserError(
            f"{subject} was stored by a newer evosearch (format {version}; this one reads up to "
            f"{FORMAT}). Upgrade evosearch."
        )


def write_inputs(settings: Settings, start: SavedPolicy | None, folder: Path) -> None:
    (folder / CONFIG).write_text(to_yaml(settings), encoding="utf-8")
    write_start(start, folder)


def write_start(start: SavedPolicy | None, folder: Path) -> None:
    """`init` alone would not do: a file or a study's winner can change."""
    if start is not None:
        start.write(folder / START)


def write_result(result: Result, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_inputs(result.settings, None, folder)
    result.policy.write(folder / POLICY)
    content = {
        "format": FORMAT,
        "backend": result.backend,
        "reproducible": result.reproducible,
        "repeats": [vars(repeat) for repeat in result.repeats],
    }
    (folder / REPEATS).write_text(json.dumps(content, default=vars))
    versions.write(result.settings, folder)


def read_settings(folder: Path) -> Settings:
    return from_yaml(_existing(folder / CONFIG).read_text(encoding="utf-8"))


def read_start(folder: Path) -> SavedPolicy | None:
    """The policy that a warm-started run began with."""
    return SavedPolicy.read(folder / START) if (folder / START).exists() else None


def read_result(folder: Path) -> Result:
    content = read_json(folder / REPEATS)
    return Result(
        settings=read_settings(folder),
        backend=content["backend"],
        repeats=tuple(map(_repeat, content["repeats"])),
        policy=SavedPolicy.read(_existing(folder / POLICY)),
        reproducible=content["reproducible"],
    )


def read_repeats(folder: Path) -> list[Repeat]:
    """Far quicker than `read_result`. The curves have only the generations that were validated."""
    return [
        _repeat(r | {"curve": [p for p in r["curve"] if p["validation_return"] is not None]})
        for r in read_json(folder / REPEATS)["repeats"]
    ]


def _repeat(stored: Any) -> Repeat:
    return Repeat(**stored | {"curve": tuple(Point(**point) for point in stored["curve"])})


def read_json(path: Path) -> dict[str, Any]:
    """The content of one of our JSON files, less its format version."""
    try:
        content = dict(json.loads(_existing(path).read_bytes()))
        version = int(content.pop("format"))
    except UserError:
        raise
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path} is damaged, or was not written by evosearch.") from None
    check_format(version, str(path))
    return content


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise UserError(
            f"This run has no {path.name} in {path.parent}. Only a run or trial that finished "
            "training has a result, and mlruns/ must stay beside mlflow.db."
        )
    return path
