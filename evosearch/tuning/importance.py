"""How much each searched key matters, by Optuna's PED-ANOVA."""

import warnings
from collections.abc import Sequence

import optuna

from evosearch.results.records import TrialRecord
from evosearch.settings.search import SearchSettings
from evosearch.tuning.optuna_terms import quiet_optuna
from evosearch.tuning.space import read_space

_FEWEST_TRIALS = 8


def importances(search: SearchSettings, trials: Sequence[TrialRecord]) -> dict[str, float]:
    """Shares that sum to 1, largest first. Empty while the trials cannot tell."""
    space = read_space(search.space)
    scored = []
    for trial in trials:
        params, distributions = space.for_optuna(trial.params)
        if trial.score is not None and params:
            scored.append(
                optuna.trial.create_trial(
                    params=params, distributions=distributions, value=trial.score
                )
            )
    if len(scored) < _FEWEST_TRIALS or len({trial.value for trial in scored}) < 2:
        return {}
    with quiet_optuna(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about keys that few of the best trials have
        study = optuna.create_study(direction="maximize")
        study.add_trials(scored)
        shares = optuna.importance.get_param_importances(study)
    return {key: float(share) for key, share in shares.items()}
