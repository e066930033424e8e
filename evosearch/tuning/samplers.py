"""The next settings to try, as a pure function of the trials so far and a seed.

No sampler keeps state, so a resumed study goes on exactly as an unbroken one would.
"""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from evosearch.core import seeds
from evosearch.errors import UserError
from evosearch.settings.search import SearchSettings
from evosearch.tuning.noise_aware import SHARE, NoiseAwareSampler
from evosearch.tuning.optuna_terms import directions, quiet_optuna
from evosearch.tuning.space import Space
from evosearch.tuning.trials import Params, Trial, ranked

# A model sees the best and the newest trials only, so its cost does not grow with the study.
_BEST, _NEWEST = 30, 70
_CMA_SIGMA = 0.25
_LARGEST_GRID = 1_000_000


def propose(space: Space, search: SearchSettings, trials: Sequence[Trial], seed: int) -> Trial:
    """The next trial, with a value for every key of the space."""
    number = len(trials)
    generator = seeds.generator(seed, "sampler", number)
    if search.sampler == "random":
        return Trial(number, {d.key: d.at(generator.random()) for d in space})
    seed32 = int(generator.integers(1 << 32))
    if search.sampler == "cmaes":
        position = _cma_position(len(space.dimensions), trials, seed32)
        params = {d.key: d.at(x) for d, x in zip(space, position, strict=False)}
        return Trial(number, params, position=position)
    if search.sampler == "noise_aware":  # It begins with pairs of trials that mirror each other.
        seed32 = seeds.derive(seed, "sampler", number // 2)
    return Trial(number, _from_model(space, search, trials, seed32))


def grid_points(space: Space, seed: int) -> Iterator[Params]:
    """Every point, shuffled, so that a grid cut short is still spread out."""
    shape = []
    for dimension in space:
        if dimension.count is None:
            raise UserError(
                f"search.sampler=grid cannot list {dimension.key}={dimension.text}. "
                f"Give it values ({dimension.key}=a,b,c or range()), or pin it to one."
            )
        shape.append(dimension.count)
    if np.prod(shape, dtype=float) > _LARGEST_GRID:
        raise UserError("The grid has over a million points. Use search.sampler=random.")
    for index in seeds.generator(seed, "grid").permutation(np.prod(shape)):
        indices = np.unravel_index(index, shape)
        yield {d.key: d.nth(int(i)) for d, i in zip(space, indices, strict=True)}


def _from_model(space: Space, search: SearchSettings, trials: Sequence[Trial], seed: int) -> Params:
    with quiet_optuna(), warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        sampler: optuna.samplers.BaseSampler
        if search.sampler == "noise_aware":
            start = space.nearest(trials[0].params) if trials else None
            sampler = NoiseAwareSampler(start=start, seed=seed)
        elif search.sampler == "gp":
            sampler = optuna.samplers.GPSampler(seed=seed)
        else:  # Groups let TPE model keys that only some trials have.
            assert search.sampler == "tpe"
            sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)
        study = optuna.create_study(sampler=sampler, directions=directions(search.objective))
        recent = {t.number: t for t in (*ranked(trials)[:_BEST], *trials[-_NEWEST:])}
        evidence = [trial for _, trial in sorted(recent.items())]
        study.add_trials(for_optuna(space, evidence, fill=search.sampler == "gp"))
        sampled = study.ask({d.key: d.distribution for d in space}).params
    return {d.key: d.value(sampled[d.key]) for d in space}


def for_optuna(space: Space, trials: Sequence[Trial], *, fill: bool) -> Iterator[FrozenTrial]:
    """A failed trial counts as the worst of all.

    Optuna's GP, CMA-ES and QMC draw a key at random once a trial lacks it. So `fill` gives those
    without effect a value, and sets aside a trial with one that they cannot place, such as `auto`.
    """
    worst = min((t for t in trials if t.scores), key=lambda t: t.score, default=None)
    middle = {d.key: d.at(0.5) for d in space} if fill else {}
    for trial in trials:
        placed, source = space.nearest(trial.params), trial if trial.scores else worst
        params, state, values = space.nearest(middle) | placed, TrialState.RUNNING, None
        if not (params and trial.params.keys() <= (placed if fill else space.dimensions).keys()):
            state = TrialState.FAIL  # It was lost, or lies outside the space.
        elif trial.finished and source:
            state, values = TrialState.COMPLETE, source.values
        yield optuna.trial.create_trial(
            state=state,
            params=params,
            distributions={key: space.dimensions[key].distribution for key in params},
            values=values,
            user_attrs={SHARE: trial.share},
        )


def _cma_position(dimensions: int, trials: Sequence[Trial], seed: int) -> list[float]:
    """Replays the generations so far. Optuna's own CMA-ES sampler would store a pickle."""
    from cmaes import CMA

    size = max(dimensions, 2)  # the least that CMA-ES works in
    cube = np.tile([0.0, 1.0], (size, 1))
    optimiser = CMA(mean=np.full(size, 0.5), sigma=_CMA_SIGMA, bounds=cube, seed=seed)
    drawn = [trial for trial in trials if trial.position and trial.finished]
    population = optimiser.population_size
    for first in range(0, len(drawn) - population + 1, population):
        generation = ranked(drawn[first : first + population])
        optimiser.tell([(np.array(t.position), rank) for rank, t in enumerate(generation)])
    return [float(x) for x in optimiser.ask()]
