"""One stored training run: checked first, then logged, and resumed if it was interrupted."""

import logging
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from evosearch.core.tags import Tag
from evosearch.policies.saved import SavedPolicy
from evosearch.provenance.identity import digest, identity_of, watch_plain_run
from evosearch.results.records import FINISHED, RunRecord
from evosearch.results.training import Progress, Result
from evosearch.rollout.backend import require_hardware
from evosearch.runs import recovery
from evosearch.runs.warm_start import pin_start
from evosearch.settings.run import Settings
from evosearch.tracking.errors import StoreError, disk_errors
from evosearch.tracking.store import Store
from evosearch.training import experiment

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
    backend = experiment.check(settings, start)
    require_hardware(backend)
    if start is None:
        settings, start = pin_start(store, settings)
    command = digest(identity_of(settings, backend, start), length=16)
    settings = experiment.sized(settings)
    store.create()
    with _claim(store, command) as (checkpoints, earlier):
        watch_plain_run(settings, backend, checkpoints)
        name = f"{settings.env.name} seed {settings.seed}"
        tags = {**(tags or {}), Tag.ATTEMPT: checkpoints.name}
        run_id = recovery.start_or_resume(store, earlier, settings, "run", name, start, tags=tags)
        if earlier:
            log.info("Resuming run %s from its checkpoints, on the %s back end.", run_id, backend)
        else:
            log.info("Run %s trains on the %s back end.", run_id, backend)
        try:
            result = experiment.run(
                settings, start=start, checkpoints=checkpoints, on_progress=on_progress
            )
        except BaseException as error:
            state, reason = recovery.ending_after(error)
            with suppress(StoreError):
                store.finish(run_id, state, reason=reason)
            if state == "failed":
                shutil.rmtree(checkpoints, ignore_errors=True)
            raise
        store.finish(run_id, "complete", result)
        shutil.rmtree(checkpoints, ignore_errors=True)
    return store.get(run_id), result


@contextmanager
def _claim(store: Store, command: str) -> Iterator[tuple[Path, RunRecord | None]]:
    """Locks a folder of checkpoints: this command's abandoned one, with its run, or a new one."""
    root = store.files / "unfinished"
    with disk_errors(root):
        root.mkdir(exist_ok=True)
        with FileLock(root / "claiming.lock"):
            abandoned = {
                folder: run
                for folder in sorted(filter(recovery.is_abandoned, root.iterdir()))
                for run in store.find(tags={Tag.ATTEMPT: folder.name}, mine=True)
                if run.state not in FINISHED
            }
            for run in abandoned.values():
                recovery.mark_killed(store, run)
            ours = [folder for folder in abandoned if folder.name.startswith(command)]
            folder = ours[0] if ours else root / f"{command}-{uuid.uuid4().hex}"
            folder.mkdir(exist_ok=True)
            held = recovery.life_lock(folder).acquire()
    with held:
        yield folder, abandoned.get(folder)
