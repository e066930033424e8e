"""What decides whether two commands are the same, so that one may go on from the other."""

import hashlib
import json
from typing import Any

from evosearch.core.numerics import numerics_version
from evosearch.errors import UserError
from evosearch.policies.saved import SavedPolicy
from evosearch.provenance import versions
from evosearch.settings.run import Settings
from evosearch.training import experiment


def identity_of(settings: Settings, backend: str, start: SavedPolicy | None) -> dict[str, Any]:
    return settings.flat() | {
        "workers": None,
        "backend": backend,
        "init": start.sha256 if start else None,
        "your source code": versions.source_digest(settings),
        "evosearch's numerics version": numerics_version(settings.env.id),
    }


def require_same(identity: dict[str, Any], settings: Settings, start: SavedPolicy | None) -> None:
    """A queued job may start on another machine, and long after its sweep was planned."""
    for key, value in identity_of(settings, experiment.check(settings), start).items():
        if identity[key] != value:
            raise UserError(
                f"A job cannot go on, since {key} changed after the sweep was launched. "
                "Undo the change to resume, or start again."
            )


def digest(value: Any, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]
