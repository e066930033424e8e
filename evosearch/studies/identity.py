"""What decides whether two commands are the same sweep."""

import hashlib
import json
from typing import Any

from evosearch import experiment, provenance
from evosearch.policies.saved import SavedPolicy
from evosearch.settings.run import Settings


def identity_of(settings: Settings, backend: str, start: SavedPolicy | None) -> dict[str, Any]:
    return settings.flat() | {
        "workers": None,
        "backend": backend,
        "init": start.sha256 if start else None,
        "your source code": provenance.source_digest(settings),
        "evosearch's numerics version": experiment.NUMERICS_VERSION,
    }


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
