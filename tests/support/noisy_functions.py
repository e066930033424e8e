"""Searches on plain functions, whose true means are known. No store, lease or process is used."""

from dataclasses import replace

from evosearch.config.compose import Recipe
from evosearch.core import seeds
from evosearch.tuning.scheduler import Scheduler
from evosearch.tuning.space import read_space
from evosearch.tuning.trials import Trial

SEARCH = Recipe(("search=hybrid",)).search()
SPACE = read_space(dict.fromkeys("abcd", "interval(0,1)"))
START = dict.fromkeys("abcd", 0.4)


def gaussian(generator, params=None):
    return generator.normal(0, 20)


def one_in_five_stuck(generator, params=None):
    """A stuck seed scores 100 less. The mean is still 0."""
    return generator.normal(20, 10) - 100 * (generator.random() < 0.2)


def search(truth, noise, seed, total=40, trials=(), space=SPACE, start=START, **settings):
    queue = [Trial(-1, start, "defaults")]
    scheduler, trials = Scheduler(SEARCH.replace(settings), space, seed, queue), list(trials)
    while len(trials) < total:
        trial = scheduler.next_trial(trials)
        luck = noise(seeds.generator(seed, "luck", trial.number), trial.params)
        trials.append(replace(trial, state="complete", scores=(truth(trial.params) + luck,)))
    return trials
