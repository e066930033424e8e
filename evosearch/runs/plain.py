"""One stored training run: checked first, then logged, and resumed if it was interrupted."""

import hashlib
import json
import logging
import shutil
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evosearch.core.numerics import numerics_version
from evosearch.policies.saved import SavedPolicy
from evosearch.provenance import versions
from evosearch.results.records import RunRecord
from evosearch.results.training import Progress, Result
from evosearch.rollout.backend import require_hardware
from evosearch.runs.warm_start import pin_start
from evosearch.settings.run import Settings
from evosearch.tracking.errors import StoreError, disk_errors
from evosearch.tracking.store import Store
from evosearch.training import experiment

_ATTEMPT = "evosearch.attempt"
"""The tag that ties a run to its folder of checkpoints."""

log = logging.getLogger(__name__)


def plain_run(
    store: Store,
    settings: Settings,
    *,
    tags: Mapping[str, str] | None = None,
    start: SavedPolicy | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> tuple[RunRecord, Result]:
    """`start`, if given, stands for `init`. A store that does not exist yet is made only once
    the settings have passed their checks."""
    backend = experiment.check(settings)
    require_hardware(backend)
    if start is None:
        settings, start = pin_start(store, settings)
    command = _fingerprint(settings, start)
    store = Store(store.folder)
    with _claim(store, command) as (checkpoints, run_id):
        if run_id:
            log.info("Resuming run %s from its checkpoints, on the %s back end.", run_id, backend)
            store.reopen(run_id, start)
        else:
            run_id = store.start(
                settings,
                "run",
                f"{settings.env.name} seed {settings.seed}",
                tags={**(tags or {}), _ATTEMPT: checkpoints.name},
                start=start,
            )
            log.info("Run %s trains on the %s back end.", run_id, backend)
        with _ending_truthfully(store, run_id, checkpoints):
            result = experiment.run(
                settings, start=start, checkpoints=checkpoints, on_progress=on_progress
            )
        store.finish(run_id, "complete", result)
        shutil.rmtree(checkpoints, ignore_errors=True)
    return store.get(run_id), result


def _fingerprint(settings: Settings, start: SavedPolicy | None) -> str:
    """Equal for two commands only if one may go on from the other's checkpoints."""
    identity = (
        {key: value for key, value in settings.flat().items() if key != "workers"},
        start and start.sha256,
        versions.source_digest(settings),
        numerics_version(settings.env.id),
    )
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


@contextmanager
def _claim(store: Store, command: str) -> Iterator[tuple[Path, str | None]]:
    """Locks a folder of checkpoints: an abandoned one of this command, with its run, or a new one.

    The system drops a lock when its process dies, which tells an abandoned run from a live twin.
    """
    root = store.files / "unfinished"
    with disk_errors(root):
        root.mkdir(exist_ok=True)
        with FileLock(root / "claiming.lock"):
            abandoned = _settle_abandoned(store, root)
            ours = [folder for folder in abandoned if folder.name.startswith(command)]
            folder = ours[0] if ours else root / f"{command}-{uuid.uuid4().hex}"
            folder.mkdir(exist_ok=True)
            held = _lock(folder).acquire()
    with held:
        yield folder, abandoned.get(folder)


def _settle_abandoned(store: Store, root: Path) -> dict[Path, str]:
    """Marks runs whose process died as killed, and gives those that can resume, by folder."""
    abandoned = {}
    for folder in sorted(path for path in root.iterdir() if path.is_dir()):
        with suppress(Timeout), _lock(folder):
            for run in store.find(tags={_ATTEMPT: folder.name}):
                if run.state == "running":
                    store.finish(run.run_id, "killed", reason="Its process died.")
                if run.state in ("running", "killed"):
                    abandoned[folder] = run.run_id
    return abandoned


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / "alive.lock", blocking=False)


@contextmanager
def _ending_truthfully(store: Store, run_id: str, checkpoints: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, MemoryError, OSError, StoreError) as error:
        # Not the settings' fault, so the checkpoints stay for the same command to go on from.
        with suppress(StoreError):
            store.finish(run_id, "killed", reason=str(error) or type(error).__name__)
        raise
    except BaseException:
        store.finish(run_id, "failed", reason=traceback.format_exc())
        shutil.rmtree(checkpoints, ignore_errors=True)
        raise
