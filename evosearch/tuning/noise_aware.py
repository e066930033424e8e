"""The default sampler. It believes a model of all the scores, and never one lucky score."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from evosearch.core.arrays import Doubles
from evosearch.tuning.cube import Cube
from evosearch.tuning.model import Evidence, ScoreModel, on_one_thread

SHARE = "budget_share"
"""A trial's user attribute, for one that was evaluated on only this share of the full budget."""

_START_UP_TRIALS = 8
_START_UP_SPREAD = 0.22
_LEADERS, _CANDIDATES = 3, 150
_SPREADS = 0.03, 0.1, 0.2, 0.2, 0.3
_OPTIMISM = 0.6  # deviations
_RETRAINING_CHANCE, _MOST_RETRAININGS, _NOISE_WORTH_RETRAINING = 0.15, 3, 0.1
_BEST, _NEWEST = 30, 70  # the trials that it learns from, so that its cost does not grow


class NoiseAwareSampler(BaseSampler):
    """An Optuna sampler for objectives that give another value each time they are evaluated.

    `start` holds settings that are known to be sensible. They are tried first, and the search
    spreads out from them. Without it, the first trials are spread over the whole space.

    Under noise, `study.best_trial` is mostly the luckiest trial: ask `best_trial(study)` instead.
    A suggestion depends only on `seed` and the trials so far, so a study resumes exactly.
    """

    def __init__(self, *, start: Mapping[str, Any] | None = None, seed: int | None = None) -> None:
        self._start = dict(start or {})
        self._seed = np.random.SeedSequence(seed).entropy

    def best_trial(self, study: Study) -> FrozenTrial:
        """The complete trial whose settings have the best expected value of the first objective."""
        trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        if not trials:
            raise ValueError("No trial is complete yet.")
        cube, scores = Cube(_space_of(trials)), _gains(study, trials)[:, 0]
        evidence = self._evidence(cube, trials, scores)
        return trials[int(ScoreModel(evidence).predict(evidence.points)[0].argmax())]

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return _space_of(study.get_trials(deepcopy=False))

    @on_one_thread()
    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        cube, rng = Cube(search_space), self._generator(trial.number)
        everything = study.get_trials(deepcopy=False)
        done = [t for t in everything if t.state is TrialState.COMPLETE]
        if trial.number < _START_UP_TRIALS or len(done) < 2:
            return cube.params(self._start_up(cube, trial.number))

        gains = _gains(study, done)
        if gains.shape[1] > 1:  # Each trial aims at another part of the Pareto front.
            gains = (gains - gains.mean(axis=0)) / np.maximum(gains.std(axis=0), 1e-12)
        scores = gains @ rng.dirichlet(np.ones(gains.shape[1]))
        kept = np.union1d(np.argsort(-scores)[:_BEST], np.arange(len(done))[-_NEWEST:])
        done = [done[index] for index in kept]
        evidence = self._evidence(cube, done, scores[kept])
        model = ScoreModel(evidence)
        leaders = np.argsort(-model.predict(evidence.points)[0], kind="stable")[:_LEADERS]
        favourite: dict[str, Any] = done[leaders[0]].params
        if (
            rng.random() < _RETRAINING_CHANCE
            and model.noise_share >= _NOISE_WORTH_RETRAINING
            and sum(t.params == favourite for t in everything) < _MOST_RETRAININGS
        ):
            return cube.params(np.maximum(evidence.points[leaders[0]], 0)) | favourite

        running = [t for t in everything if t.state is TrialState.RUNNING and t.params]
        if running:
            model.expect(self._points(cube, running[-_NEWEST:]))
        centres = evidence.points[rng.choice(leaders, _CANDIDATES)]
        candidates = cube.near(centres, rng.choice(_SPREADS, (_CANDIDATES, 1)), rng)
        if not self._start:
            candidates = np.vstack([candidates, cube.anywhere(_CANDIDATES // 3, rng)])
        expected, doubt = model.predict(candidates)
        return cube.params(candidates[np.argmax(expected + _OPTIMISM * doubt)])

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """For a parameter that no trial has had yet."""
        cube = Cube({param_name: param_distribution})
        if param_name in self._start:
            return cube.params(cube.point(self._start))[param_name]
        rng = self._generator(trial.number, *param_name.encode())
        return cube.params(cube.anywhere(1, rng)[0])[param_name]

    def _start_up(self, cube: Cube, number: int) -> Doubles:
        """Pairs of trials on opposite sides of the start show slopes sooner than scattered ones."""
        if not self._start:
            return cube.anywhere(1, self._generator(number)).ravel()
        centre = cube.point(self._start)
        point = cube.near(centre[np.newaxis], _START_UP_SPREAD, self._generator(number))[0]
        step = _START_UP_SPREAD * self._generator(number // 2, 0).standard_normal(len(centre))
        mirrored = np.clip(centre + step * (-1) ** number, 0, 1)
        return np.asarray(np.where(cube.is_choice, point, mirrored))

    def _points(self, cube: Cube, trials: Sequence[FrozenTrial]) -> Doubles:
        start = cube.point(self._start)
        return np.array([cube.point(trial.params, start) for trial in trials])

    def _evidence(self, cube: Cube, trials: Sequence[FrozenTrial], scores: Doubles) -> Evidence:
        shares = np.array([trial.user_attrs.get(SHARE, 1.0) for trial in trials])
        return Evidence(self._points(cube, trials), shares, scores, cube.is_choice)

    def _generator(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=purpose))


def _space_of(trials: Sequence[FrozenTrial]) -> dict[str, BaseDistribution]:
    """Every parameter that some trial has, since one may apply only under others' values."""
    space = {name: d for trial in trials for name, d in trial.distributions.items()}
    return dict(sorted(space.items()))


def _gains(study: Study, trials: Sequence[FrozenTrial]) -> Doubles:
    """(trials, objectives), where higher is better. An infinite value counts as the extreme one."""
    signs = [1 if direction is StudyDirection.MAXIMIZE else -1 for direction in study.directions]
    gains = np.array([trial.values for trial in trials], float) * signs
    finite = np.ma.masked_invalid(gains)
    return np.asarray(np.clip(gains, finite.min(axis=0).filled(0), finite.max(axis=0).filled(0)))
