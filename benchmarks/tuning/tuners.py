"""The tuners. Each is a generator that trains a little, then yields how to get its winner so far.

Every one is given the starting settings as its first trial, and a fresh seed for each training.
"""

import math
import tempfile
import warnings
from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np
import optuna

from evosearch.config.compose import Recipe
from evosearch.core import seeds
from evosearch.sweeps.plan import make_plan
from evosearch.tracking.store import Store
from evosearch.training import experiment
from evosearch.training.sizes import shortened
from evosearch.tuning.selection import choose
from evosearch.tuning.space import read_space


class Bench:
    """Trains for one search, and counts its env steps."""

    def __init__(self, problem, seed):
        self.problem, self.seed, self.steps, self._count = problem, seed, 0, 0
        self.space = read_space(problem.space)
        self.start = {key: problem.start[key] for key in problem.space}
        self._recipe = Recipe(values=problem.start)

    def run(self, settings):
        result = experiment.run(settings, test=False)
        self.steps += result.env_steps
        return result

    def score(self, params, share=1.0):
        self._count += 1
        settings = self._recipe.settings(params | {"seed": seeds.derive(self.seed, self._count)})
        return self.run(shortened(settings, share)).validation_return


def ours(bench, *overrides):
    """The product's own plan, scheduler and selection, without the store and the workers."""
    # The starting settings are a stored config here, since an override would pin its key.
    start = Recipe(values=bench.problem.start | {"seed": bench.seed}).settings()
    recipe = Recipe(("search=custom", *overrides), stored=start)
    sweeps = [f"{key}={sweep}" for key, sweep in bench.problem.space.items()]
    plan, trials = make_plan(Store(create=False), recipe, sweeps), []
    while True:
        trial = plan.scheduler.next_trial(trials)
        repeats = bench.run(plan.trial_settings(trial)).repeats
        scores, halfway = plan.objective.scores(repeats), plan.objective.halfway(repeats)
        trials = [*trials, replace(trial, state="complete", scores=scores, halfway=halfway)]
        yield lambda seen=trials: seen[choose(bench.space, seen).winner].params


def with_optuna(make_sampler, repeats, bench):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    study = optuna.create_study(direction="maximize", sampler=make_sampler(seed=bench.seed))
    study.enqueue_trial(bench.start)
    while True:
        trial = study.ask({d.key: d.distribution for d in bench.space})
        params = {d.key: d.value(trial.params[d.key]) for d in bench.space}
        study.tell(trial, fmean(bench.score(params) for _ in range(repeats)))
        yield partial(dict, {d.key: d.value(study.best_params[d.key]) for d in bench.space})


def dehb(bench):
    from dehb import DEHB

    best, best_score = bench.start, bench.score(bench.start)
    yield partial(dict, best)
    with tempfile.TemporaryDirectory() as folder:
        np.random.seed(bench.seed)
        tuner = DEHB(
            dimensions=len(bench.start), configspace=False, min_fidelity=0.5, max_fidelity=1.0,
            eta=2, n_workers=1, seed=bench.seed, output_path=folder, log_level="ERROR",
            save_freq="end",
        )  # fmt: skip
        while True:
            job = tuner.ask()
            params = {
                d.key: d.at(float(x)) for d, x in zip(bench.space, job["config"], strict=True)
            }
            score = bench.score(params, float(job["fidelity"]))
            tuner.tell(job, {"fitness": -score, "cost": job["fidelity"]})
            if math.isclose(job["fidelity"], 1) and score > best_score:
                best, best_score = params, score
            yield partial(dict, best)


OURS = "evosearch"
TUNERS = {
    OURS: ours,
    "random search": partial(with_optuna, optuna.samplers.RandomSampler, 2),
    "Optuna TPE": partial(with_optuna, partial(optuna.samplers.TPESampler, n_startup_trials=5), 2),
    "Optuna GP": partial(with_optuna, partial(optuna.samplers.GPSampler, n_startup_trials=5), 2),
    "DEHB": dehb,
}
