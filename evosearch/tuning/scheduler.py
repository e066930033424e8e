"""Which trial comes next, which may stop early, and when a search is hopeless."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, stdev

from evosearch.errors import UserError
from evosearch.settings.search import SearchSettings
from evosearch.tuning.samplers import propose
from evosearch.tuning.space import Space
from evosearch.tuning.trials import Params, Trial, best_score, ranked

_LEADERS = 5
_FAILURES_THAT_STOP = 3


@dataclass(frozen=True)
class Scheduler:
    """It keeps no state, so any process that sees the same trials makes the same decision."""

    search: SearchSettings
    space: Space
    seed: int
    queue: Sequence[Trial] = ()
    """Settings to try before the sampler is asked."""
    effective: Callable[[Params], Params] = dict
    """Drops the keys that the values of others leave without effect."""

    def next_trial(self, trials: Sequence[Trial]) -> Trial:
        tried = {trial.key for trial in trials}
        for queued in self.queue:
            if queued.key not in tried:
                return replace(queued, number=len(trials))
        trial = propose(self.space, self.search, trials, self.seed)
        try:
            return replace(trial, params=self.effective(trial.params))
        except UserError:  # Its values are valid alone but not together, so it will fail.
            return trial

    def may_prune(self, trial: Trial) -> bool:
        """A trial that is behind on return may still belong on a Pareto front."""
        search = self.search
        return search.pruner != "none" and search.objective != "pareto" and not trial.reference


def is_clearly_behind(scores: Sequence[float], trials: Sequence[Trial]) -> bool:
    """Whether a trial's first scores trail every leader's on the same seeds, by more than noise."""
    leaders = [trial for trial in ranked(trials)[:_LEADERS] if trial.state == "complete"]
    if len(leaders) < _LEADERS:
        return False
    seeds = len(scores)
    # The median, because one stuck seed would make any gap look like noise.
    noise = median(stdev(leader.scores) for leader in leaders) / math.sqrt(seeds)
    return fmean(scores) < min(fmean(leader.scores[:seeds]) for leader in leaders) - noise


def stop_if_all_fail_alike(trials: Sequence[Trial]) -> None:
    """Then the cause is in the env or the config, and no further trial will do better."""
    reasons = [str(trial.reason) for trial in trials if trial.state == "failed"]
    if len(reasons) >= _FAILURES_THAT_STOP and best_score(trials) is None:
        kinds = {re.sub(r"\d+", "", reason.partition("\n")[0]) for reason in reasons}
        if len(kinds) == 1:
            raise UserError(f"The first trials all failed alike. {reasons[-1]}")
