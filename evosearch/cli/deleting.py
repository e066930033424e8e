"""The command that removes things from a store."""

import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from evosearch.core.secrets import redact
from evosearch.errors import UserError
from evosearch.reporting import text
from evosearch.sweeps.deleting import Deletion, carry_out, plan
from evosearch.tracking.store import Store


def delete(refs: list[str], yes: bool) -> None:
    store = Store(create=False)
    deletions = plan(store, refs)
    text.say(f"To be deleted from {store}, for good:", "bold")
    for deletion in deletions:
        _show(store, deletion)
    if not (yes or _is_confirmed()):
        raise UserError("Nothing was deleted. To delete without being asked, add --yes.")
    carry_out(store, deletions)
    text.say(f"Deleted {text.plural(sum(len(d.runs) for d in deletions), 'MLflow run')}.")
    if store.database is None:
        text.say("The server lists them as deleted until its owner runs `mlflow gc`.")


def _show(store: Store, deletion: Deletion) -> None:
    *children, subject = deletion.runs
    roles = Counter(child.role for child in children)
    counts = ", ".join(text.plural(number, role) for role, number in roles.items())
    text.say(
        f"  {subject.role} {subject.name} ({subject.run_id}, {subject.state}, started "
        f"{subject.started:%Y-%m-%d %H:%M}){counts and f', with {counts}'}"
    )
    if store.database:
        size = _size(store.database.runs / run.run_id for run in deletion.runs)
        text.say(f"    {text.count(size)}B of files in {store.database.runs}")
    for folder in deletion.folders:
        text.say(f"    {folder}")
    for location in deletion.storages:
        text.say(f"    its record in {redact(location)}")
    for sentence in deletion.stays:
        text.say(f"    {sentence}", "yellow")


def _size(folders: Iterable[Path]) -> int:
    return sum(path.lstat().st_size for f in folders for path in f.rglob("*") if path.is_file())


def _is_confirmed() -> bool:
    print("Delete? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
