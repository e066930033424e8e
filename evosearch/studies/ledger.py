"""The Optuna study: the lasting record of which trials exist and how they ended.

A trial enters it in one write, parameters and all, so a kill never leaves half of one.
"""

import json
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import optuna
from filelock import FileLock
from optuna.storages import BaseStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState

from evosearch.errors import UserError
from evosearch.records import State
from evosearch.settings.search import Objective
from evosearch.studies.space import Space
from evosearch.studies.trials import Trial
from evosearch.tracking.secrets import redact

_TO_OPTUNA: dict[State, TrialState] = {
    "running": TrialState.RUNNING,
    "killed": TrialState.WAITING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}
_FROM_OPTUNA = {theirs: ours for ours, theirs in _TO_OPTUNA.items()}


def directions(objective: Objective) -> list[Literal["maximize", "minimize"]]:
    return ["maximize", "minimize"] if objective == "pareto" else ["maximize"]


@contextmanager
def quiet_optuna() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


class _JournalLock:
    """An OS lock, which dies with its process. Optuna's own outlives a kill by 30 s."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._lock = FileLock(f"{journal}.writer")

    def acquire(self) -> bool:
        self._lock.acquire()
        # A writer that was killed may have left half a line, which the next one would corrupt.
        if size := self._journal.stat().st_size:
            with self._journal.open("r+b") as file:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    whole = content.rfind(b"\n") + 1
                if whole < size:
                    file.truncate(whole)
        return True

    def release(self) -> None:
        self._lock.release()


def open_storage(location: str) -> BaseStorage:
    """A database URL, or the path of a journal."""
    try:
        if "://" in location:
            return optuna.storages.get_storage(location)
        journal = Path(location).expanduser().absolute()
        journal.parent.mkdir(parents=True, exist_ok=True)
        lock: Any = _JournalLock(journal)
        return JournalStorage(JournalFileBackend(str(journal), lock))
    except Exception as error:  # every database driver has errors of its own
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise UserError(redact(f"Cannot open search.storage={location}: {cause}")) from None


class Ledger:
    def __init__(self, location: str, name: str, objective: Objective, space: Space) -> None:
        self._name, self._space = name, space
        with quiet_optuna():
            self._storage = open_storage(location)
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=name,
                directions=directions(objective),
                load_if_exists=True,
            )
        self._study_id = self._storage.get_study_id_from_name(name)

    def claim(self, identity: dict[str, Any]) -> None:
        """Stores what affects results, or refuses to go on from trials made under other terms."""
        stored = self._study.user_attrs.get("identity")
        if not self._study.get_trials(deepcopy=False):
            self._study.set_user_attr("identity", json.loads(redact(json.dumps(identity))))
            return
        if stored is None:
            raise UserError(
                f"search.storage holds a study '{self._name}' that evosearch did not make. "
                "Choose another search.name."
            )
        differences = [
            f"  {key}: was {was}, now {now}"
            for key in sorted(stored | identity)
            if (was := _shown(stored, key)) != (now := _shown(identity, key))
        ]
        if differences:
            raise UserError(
                f"Study '{self._name}' was started with other settings:\n"
                + "\n".join(differences)
                + "\nGo back to those, or choose another search.name."
            )

    def load(self) -> list[Trial]:
        return [_decode(trial) for trial in self._study.get_trials(deepcopy=False)]

    def add(self, trial: Trial) -> None:
        params, distributions = self._space.for_optuna(trial.params)
        attributes = {"params": trial.params, "reference": trial.reference}
        frozen = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions=distributions,
            user_attrs=attributes,
            system_attrs={"position": trial.position},
        )
        self._storage.create_new_trial(self._study_id, frozen)

    def update(self, trial: Trial, reason: str | None = None) -> None:
        """The state is written last: until then the trial counts as interrupted."""
        storage = self._storage
        trial_id = storage.get_trial_id_from_study_id_trial_number(self._study_id, trial.number)
        if storage.get_trial(trial_id).state.is_finished():
            return
        if trial.scores:
            storage.set_trial_user_attr(trial_id, "scores", trial.scores)
        if reason:
            storage.set_trial_user_attr(trial_id, "reason", reason)
        values = trial.values if trial.scores else None
        storage.set_trial_state_values(trial_id, _TO_OPTUNA[trial.state], values)


def _shown(identity: dict[str, Any], key: str) -> str:
    return redact(json.dumps(identity[key], sort_keys=True)) if key in identity else "not set"


def _decode(frozen: FrozenTrial) -> Trial:
    attributes = frozen.user_attrs
    trial = Trial(
        frozen.number,
        attributes["params"],
        attributes["reference"],
        _FROM_OPTUNA[frozen.state],
        position=frozen.system_attrs["position"],
    )
    if not frozen.values:
        return trial
    steps = frozen.values[1] if len(frozen.values) > 1 else None
    return replace(trial, scores=tuple(attributes["scores"]), steps_to_threshold=steps)
