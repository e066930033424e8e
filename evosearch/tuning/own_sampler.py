"""Any Optuna sampler. Unlike ours it may keep state, in itself and in its study's attributes."""

import copy
import hashlib
import inspect
import io
import pickle
import threading
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import cloudpickle
import optuna
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from evosearch.core import seeds
from evosearch.errors import UserError
from evosearch.policies.imports import check_arguments, name_of, resolve
from evosearch.settings.search import SearchSettings
from evosearch.tuning.optuna_terms import directions, quiet_optuna
from evosearch.tuning.samplers import for_optuna
from evosearch.tuning.space import Space
from evosearch.tuning.trials import Params, Trial

_KEY = "search.sampler"
_LOCK = type(threading.Lock())


class OwnSampler:
    """Made from `search.sampler`: an instance, or a class or a function that makes one."""

    def __init__(self, search: SearchSettings, space: Space, seed: int) -> None:
        given = search.sampler
        self.name = name_of(given)
        self._space, self._directions = space, directions(search.objective)
        self._drawn: dict[int, FrozenTrial] = {}
        self._told: set[int] = set()
        self._study_attrs: dict[str, Any] = {}
        self._trial_attrs: dict[int, dict[str, Any]] = {}
        sampler, file = _made(given, seed), io.BytesIO()
        try:
            _Pickler(file).dump(sampler)
            self._pickled = file.getvalue()
            copy.copy(self)._draw([])
        except (ArithmeticError, LookupError, TypeError, ValueError, pickle.PickleError) as error:
            raise UserError(f"{_KEY}: {self.name} cannot sample this study: {error}") from None
        self.digest = hashlib.sha256(self._pickled if sampler is given else b"").hexdigest()
        """Of an instance's arguments and seed, about which its name says nothing."""

    @cached_property
    def _sampler(self) -> BaseSampler:
        """A copy, so that the user's instance stays as it was, and resumes the same study."""
        sampler: BaseSampler = pickle.loads(self._pickled)
        return sampler

    def propose(self, trials: Sequence[Trial], first: int) -> Trial:
        """`first` is the number of the first trial that was not queued.

        It first draws again what was drawn in other processes, so that its random numbers and its
        attributes go on from there.
        """
        for number in range(min(first, len(trials)), len(trials) + 1):
            if number not in self._drawn:
                self._drawn[number] = self._draw(trials[:number])
        return Trial(len(trials), self._params(len(trials)))

    def _params(self, number: int) -> Params:
        drawn = self._drawn[number].params if number in self._drawn else {}
        return {key: self._space.dimensions[key].value(value) for key, value in drawn.items()}

    def _draw(self, trials: Sequence[Trial]) -> FrozenTrial:
        """In a new study each time, since Optuna lets no finished trial's score change."""
        whole = [replace(t, params=self._params(t.number) | t.params) for t in trials]
        storage = optuna.storages.InMemoryStorage()
        with quiet_optuna(), warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            study = optuna.create_study(
                storage=storage, sampler=self._sampler, directions=self._directions
            )
            study_id = storage.get_study_id_from_name(study.study_name)
            for key, value in self._study_attrs.items():
                storage.set_study_system_attr(study_id, key, value)
            self._add(study, for_optuna(self._space, whole, fill=True))
            study.ask({dimension.key: dimension.distribution for dimension in self._space})
        self._study_attrs = storage.get_study_system_attrs(study_id)
        # Of all trials, since a genetic sampler notes the generation of earlier ones too.
        frozen = study.get_trials(deepcopy=False)
        self._trial_attrs = {trial.number: trial.system_attrs for trial in frozen}
        return frozen[-1]

    def _add(self, study: optuna.Study, trials: Iterable[FrozenTrial]) -> None:
        """Those that have ended since the last draw end again here, for its `after_trial`."""
        news = {}
        for number, trial in enumerate(trials):
            trial.system_attrs = self._trial_attrs.get(number, {})
            if trial.state.is_finished() and number not in self._told:
                news[number] = trial.values, trial.state
                trial.state, trial.values, trial.datetime_complete = TrialState.RUNNING, None, None
            study.add_trial(trial)
        study.stop = lambda: None  # type: ignore[method-assign]  # `search.trials` decides that.
        for number, (values, state) in news.items():
            study.tell(number, values, state)
        self._told.update(news)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also takes the locks that some samplers hold."""

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, _LOCK):
            return threading.Lock, ()
        return super().reducer_override(thing)


def _made(given: Any, seed: int) -> BaseSampler:
    if isinstance(given, BaseSampler):
        return given
    make = resolve(given, _KEY)
    if not isinstance(make, type) or issubclass(make, BaseSampler):
        takes_seed = "seed" in inspect.signature(make).parameters
        arguments = {"seed": seeds.derive(seed, "sampler") % (1 << 32)} if takes_seed else {}
        check_arguments(make, (), arguments, _KEY)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            if isinstance(sampler := make(**arguments), BaseSampler):
                return sampler
    raise UserError(f"{_KEY}: {name_of(given)} is no Optuna sampler, and does not make one.")
