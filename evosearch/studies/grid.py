"""A plain `-m` sweep: every point is an ordinary run, and all share one parent."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from evosearch import experiment, runs
from evosearch.errors import UserError
from evosearch.records import RunRecord
from evosearch.reporting.progress import sweep_progress
from evosearch.rollout.backend import worker_count
from evosearch.settings.run import Settings
from evosearch.studies import tags
from evosearch.studies.identity import digest, identity_of
from evosearch.studies.parent import own_folder, running
from evosearch.studies.runner import Job, Runner
from evosearch.tracking.store import Store

_RETRIES = 5


def run_grid(points: Mapping[str, Settings]) -> tuple[RunRecord, list[RunRecord]]:
    """Gives the parent and its children. An unfinished grid of the same points is resumed."""
    jobs, identities, existing = [], {}, Store(create=False)
    for name, settings in points.items():
        try:
            backend = experiment.check(settings)
            settings, start = runs.pin_start(existing, settings)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
        jobs.append(Job(name, "run", settings, start))
        identities[name] = identity_of(settings, backend, start)

    store, identity = Store(), digest(identities)
    name, labels = f"grid-{identity}", {tags.IDENTITY: identity}
    with own_folder(store, name):
        earlier = store.find(role="grid", tags=labels)
        if earlier and earlier[-1].state != "complete":
            parent = earlier[-1]
        else:
            run_id = store.start(jobs[0].settings, "grid", name, tags=labels, params=_swept(jobs))
            parent = store.get(run_id)
        with running(store, parent):
            failures = _train(store, parent, jobs)
            reason = f"{failures} of {len(jobs)} runs failed." if failures else None
            store.finish(parent.run_id, "failed" if failures else "complete", reason=reason)
    return store.get(parent.run_id), store.find(parent=parent.run_id)


def _swept(jobs: list[Job]) -> dict[str, list[Any]]:
    """The values of each key on which the points differ."""
    values: dict[str, list[Any]] = defaultdict(list)
    for job in jobs:
        for key, value in job.settings.flat().items():
            if value not in values[key]:
                values[key].append(value)
    return {key: taken for key, taken in values.items() if len(taken) > 1}


def _train(store: Store, parent: RunRecord, jobs: list[Job]) -> int:
    """Gives the number of failures."""
    cores = max(worker_count(job.settings.workers) for job in jobs)
    failures = 0
    with (
        sweep_progress(parent.name, len(jobs)) as display,
        closing(Runner(store, parent, cores, _RETRIES)) as runner,
    ):

        def watch() -> bool:
            left = runner.pace.seconds(runner.repeats_left) if runner.pace.known else None
            display.update(seconds_left=left)
            return False

        for done, outcome in enumerate(runner.run_all(jobs, watch), 1):
            failures += outcome.state == "failed"
            display.update(done=done)
    return failures
