"""What decides whether two commands are the same, so that one may go on from the other."""

import hashlib
import json
from pathlib import Path
from typing import Any

from evosearch.core.numerics import numerics_version
from evosearch.core.stamps import stamp, watch
from evosearch.errors import MachineError, UserError
from evosearch.policies.saved import SavedPolicy
from evosearch.provenance import versions
from evosearch.provenance.own_code import own_code
from evosearch.provenance.trace import changes, traced
from evosearch.rollout.backend import BACKENDS, validation_backend, worker_count
from evosearch.settings.run import Settings
from evosearch.settings.stock import stock_task
from evosearch.training import experiment


def identity_of(settings: Settings, backend: str, start: SavedPolicy | None) -> dict[str, Any]:
    rest = {
        "workers": None,
        "backend": backend,
        "init": start.sha256 if start else None,
        "your source code": versions.source_digest(settings),
        "evosearch's numerics version": numerics_version(stock_task(settings)),
    }
    return settings.identity() | env_identity(settings) | rest


def env_identity(settings: Settings) -> dict[str, str]:
    """The env's and the policy's data files, packages and behaviour, as they are now. It is empty
    for a built-in compiled task. Each key can stand in a sentence."""
    own = settings.policy.target, settings.de.target, settings.nes.target, settings.env.compiled
    if any(own) or settings.set_keys:
        traced(versions.task_alone(settings), afresh=True)  # A result's record describes it too.
    return traced(settings, afresh=True).identity


def require_same(identity: dict[str, Any], settings: Settings, start: SavedPolicy | None) -> None:
    """A queued job may start on another machine, and long after its sweep was planned."""
    now = identity_of(settings, experiment.check(settings), start)
    then = {key: value for key, value in identity.items() if key in now or key.startswith("the ")}
    if phrases := changes(then, now):
        raise MachineError(
            f"A job cannot go on, since {phrases[0]} after the sweep was launched. "
            "Undo the change to resume, or start again."
        )


def watch_env(settings: Settings, checkpoints: Path) -> None:
    """Makes the trainings that use these checkpoints stop if the env's data or packages are
    written to after its identity was taken."""
    watch(traced(settings, afresh=False).stamps, checkpoints)


def watch_plain_run(settings: Settings, backend: str, checkpoints: Path) -> None:
    """As `watch_env`, for a run that this process trains, or that starts workers as it goes."""
    trace = traced(settings, afresh=False)
    if trace.outdated:
        raise UserError(
            f"{min(trace.outdated)} was edited after this process read it, so the env still holds "
            "the old data. Restart Python, or reload the module that reads it."
        )
    is_compiled = BACKENDS[validation_backend(settings, backend)].compiled
    imports_anew = not is_compiled and worker_count(settings.workers) > 1
    source = own_code(settings).paths.values() if imports_anew else ()
    watch(trace.stamps | {path: stamp(path) for path in source}, checkpoints)


def digest(value: Any, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]
