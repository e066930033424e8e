"""Any Optuna sampler, beside what it draws in a plain Optuna study."""

import re
from dataclasses import replace

import optuna
import pytest
from optuna import samplers

from evosearch.config.compose import Recipe
from evosearch.errors import UserError
from evosearch.tuning.own_sampler import OwnSampler
from evosearch.tuning.space import read_space
from evosearch.tuning.trials import Trial

pytestmark = pytest.mark.filterwarnings(
    "ignore::optuna.exceptions.ExperimentalWarning", "ignore:`constraints_func`"
)
SPACE = read_space({"x": "interval(0,1)", "y": "interval(0,1)"})
COUNT = 16


def score(params):
    return -abs(params["x"] - 0.3) - abs(params["y"] - 0.6)


def own(sampler, seed=0):
    search = Recipe(("search=custom",), {"search.sampler": sampler}).search()
    return OwnSampler(search, SPACE, seed)


def history(sampler, trials=()):
    trials = list(trials)
    while len(trials) < COUNT:
        trial = sampler.propose(trials, 0)
        trials.append(replace(trial, state="complete", scores=(score(trial.params),)))
    return trials


class Climber(samplers.RandomSampler):
    """It learns only in `after_trial`, and asks to stop as Optuna's grid does."""

    best = -9, {"x": 0.9, "y": 0.1}

    def sample_independent(self, study, trial, name, distribution):
        drawn = super().sample_independent(study, trial, name, distribution)
        return 0.7 * self.best[1][name] + 0.3 * drawn

    def after_trial(self, study, trial, state, values):
        self.best = max(self.best, (values[0], trial.params), key=lambda pair: pair[0])
        if trial.number == COUNT - 1:
            study.stop()


class Refusing(samplers.RandomSampler):
    def sample_independent(self, study, trial, name, distribution):
        assert not trial.number, f"{name} was left to chance"
        return 0.5


def at_least_half(trial):
    return [0.5 - trial.params["x"]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: samplers.RandomSampler(seed=1),
        lambda: samplers.TPESampler(seed=1, n_startup_trials=3),
        lambda: samplers.QMCSampler(seed=1, scramble=True),  # It counts in the study's attributes.
        lambda: samplers.CmaEsSampler(seed=1, popsize=4),  # These two write in the trials'.
        lambda: samplers.NSGAIISampler(seed=1, population_size=4),
        lambda: samplers.NSGAIISampler(seed=1, population_size=4, constraints_func=at_least_half),
        lambda: Climber(seed=1),
    ],
)
def test_it_draws_what_it_would_in_optuna_and_resumes_exactly(make):
    study, instance = optuna.create_study(direction="maximize", sampler=make()), make()
    study.optimize(lambda t: score({key: t.suggest_float(key, 0, 1) for key in "xy"}), COUNT)
    trials = history(own(instance))
    assert [trial.params for trial in trials] == [trial.params for trial in study.trials]
    assert history(own(instance), trials[:10]) == trials
    assert own(instance).propose(trials, 0).number == COUNT  # even if it asks to stop


@pytest.mark.parametrize("make", [samplers.QMCSampler, samplers.CmaEsSampler])
def test_defaults_that_are_no_point_of_the_space_do_not_hide_a_key_from_it(make):
    """Both draw a key at random if a trial lacks it."""
    first = Trial(0, {"x": 0.5, "y": "auto"}, state="complete", scores=(0.0,))
    sampler = own(make(seed=1, independent_sampler=Refusing()))
    trials = [first, Trial(1, {"x": 0.1, "y": 0.2}, state="complete", scores=(1.0,))]
    assert sampler.propose(trials, 2).params.keys() == {"x", "y"}


def test_a_class_gets_a_seed_from_the_studys():
    first, again, other = (history(own("optuna.samplers:RandomSampler", s)) for s in (1, 1, 2))
    assert first == again != other


def test_an_instances_arguments_set_it_apart():
    digests = [own(samplers.TPESampler(n_startup_trials=n)).digest for n in (3, 3, 4)]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        ("tpee", "should be noise_aware, tpe"),
        ("optuna.samplers:Nothing", "cannot import 'optuna.samplers:Nothing'"),
        ("optuna.pruners:NopPruner", "is no Optuna sampler"),
        ("optuna.samplers:GridSampler", "missing a required argument: 'search_space'"),
        (samplers.GridSampler({"x": [0]}), "cannot sample this study"),
    ],
)
def test_what_cannot_sample_is_refused(sampler, message):
    with pytest.raises(UserError, match=re.escape(message)):
        own(sampler)
