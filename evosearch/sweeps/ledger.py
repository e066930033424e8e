"""The Optuna study: the lasting record of which trials exist and how they ended.

A trial enters it in one write, parameters and all, so a kill never leaves half of one.
"""

import json
from dataclasses import replace
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from evosearch.cluster.storage import Storage
from evosearch.core.secrets import redact
from evosearch.errors import UserError
from evosearch.results.records import State
from evosearch.tuning.space import Space
from evosearch.tuning.trials import Trial

_TO_OPTUNA: dict[State, TrialState] = {
    "running": TrialState.RUNNING,
    "killed": TrialState.WAITING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}
_FROM_OPTUNA = {theirs: ours for ours, theirs in _TO_OPTUNA.items()}


class Ledger:
    """Write to it only in a turn."""

    def __init__(self, storage: Storage, name: str, space: Space) -> None:
        self._storage, self._name, self._space = storage, name, space
        self._decoded: dict[int, tuple[FrozenTrial, Trial]] = {}

    def claim(self, identity: dict[str, Any]) -> None:
        """Stores what affects results, unless trials have fixed that already."""
        if not self.load():
            shown = json.loads(redact(json.dumps(identity)))
            self._storage.optuna.set_study_user_attr(self._storage.study_id, "identity", shown)

    def check(self, identity: dict[str, Any]) -> None:
        """Refuses to go on from trials that were made under other terms."""
        if not self._frozen():
            return
        stored = self._storage.optuna.get_study_user_attrs(self._storage.study_id).get("identity")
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
        """As all processes have left them."""
        return [self._decode_once(frozen) for frozen in self._frozen()]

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
        self._storage.optuna.create_new_trial(self._storage.study_id, frozen)

    def update(self, trial: Trial, reason: str | None = None) -> None:
        """The state is written last: until then the trial counts as interrupted."""
        storage, study_id = self._storage.optuna, self._storage.study_id
        trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
        if trial.scores:
            storage.set_trial_user_attr(trial_id, "scores", trial.scores)
        if reason:
            storage.set_trial_user_attr(trial_id, "reason", reason)
        values = trial.values if trial.scores else None
        storage.set_trial_state_values(trial_id, _TO_OPTUNA[trial.state], values)

    def _frozen(self) -> list[FrozenTrial]:
        return self._storage.optuna.get_all_trials(self._storage.study_id, deepcopy=False)

    def _decode_once(self, frozen: FrozenTrial) -> Trial:
        """Optuna gives a trial that has changed as a new object."""
        known = self._decoded.get(frozen.number)
        if known is None or known[0] is not frozen:
            known = self._decoded[frozen.number] = frozen, _decode(frozen)
        return known[1]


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
