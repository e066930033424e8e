"""Which trial comes next, how long it trains, and when a search is hopeless."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from evosearch.errors import UserError
from evosearch.settings.search import SearchSettings
from evosearch.tuning.own_sampler import OwnSampler
from evosearch.tuning.pooling import pooled
from evosearch.tuning.samplers import propose
from evosearch.tuning.space import Space
from evosearch.tuning.trials import DEFAULTS, Params, Trial, best_score

_FEWEST_TO_LEARN_FROM = 12
_FULL_EVERY = 3
_ALIKE = 0.75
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
    own_sampler: OwnSampler | None = None
    """The exception: a user's sampler may keep state."""

    def next_part(self, parts: Sequence[Trial], affordable: float = math.inf) -> Trial:
        """The next training. Under `search.envs` each trial has one on every env in turn."""
        envs = self.search.envs
        if done := len(parts) % self.search.parts:
            last = parts[-1]
            same = Trial(last.number, last.params, last.reference, share=last.share)
            return replace(same, position=last.position, env=envs[done])
        trial = self.next_trial(pooled(parts, envs), affordable)
        return replace(trial, env=envs[0]) if envs else trial

    def next_trial(self, trials: Sequence[Trial], affordable: float = math.inf) -> Trial:
        """`affordable` is how many more trials on the full budget a time limit leaves room for."""
        share, tried = self.share(trials, affordable), {trial.key for trial in trials}
        # The queue can change between commands, when `search.from` names a study that goes on.
        for queued in self.queue if len(trials) < len(self.queue) else ():
            if queued.key not in tried:
                return replace(queued, number=len(trials), share=share)
        if self.own_sampler:
            trial = self.own_sampler.propose(trials, len(self.queue))
        else:
            trial = propose(self.space, self.search, trials, self.seed)
        trial = replace(trial, share=share)
        try:
            return replace(trial, params=self.effective(trial.params))
        except UserError:  # Its values are valid alone but not together, so it will fail.
            return trial

    def share(self, trials: Sequence[Trial], affordable: float = math.inf) -> float:
        """Of the budget, for the next trial. Short trainings favour settings that start fast, so
        they are used only where they rank as full ones do, or where time leaves no choice."""
        search = self.search
        if search.trial_share != "auto":
            return search.trial_share
        if search.objective == "pareto":  # A short training would seem to need few steps.
            return 1.0
        room = affordable + sum(trial.share for trial in trials)
        if room < min(search.trials, _FEWEST_TO_LEARN_FROM):
            return 0.5 if 2 * room >= min(search.trials, _FEWEST_TO_LEARN_FROM) else 0.25
        may_shorten = search.sampler == "noise_aware"
        is_due = len(trials) % _FULL_EVERY == 0
        return 0.5 if may_shorten and not is_due and _halves_rank_alike(trials) else 1.0


def _halves_rank_alike(trials: Sequence[Trial]) -> bool:
    """Whether the full trainings had, by half of their steps, the order in which they ended."""
    pairs = [(t.halfway, t.score) for t in trials if t.share == 1 and t.halfway is not None]
    if len(pairs) < _FEWEST_TO_LEARN_FROM or not np.ptp(pairs, axis=0).all():
        return False
    return bool(np.corrcoef(rankdata(pairs, axis=0).T)[0, 1] >= _ALIKE)


def stop_if_all_fail_alike(trials: Sequence[Trial]) -> None:
    """Then the cause is in the env or the config, and no further trial will do better."""
    reasons = [str(trial.reason) for trial in trials if trial.state == "failed"]
    # Failures come back sooner than results, so they prove nothing while the defaults train.
    is_hopeless = best_score(trials) is None and trials and trials[DEFAULTS].state == "failed"
    if len(reasons) >= _FAILURES_THAT_STOP and is_hopeless:
        kinds = {re.sub(r"\d+", "", reason.partition("\n")[0]) for reason in reasons}
        if len(kinds) == 1:
            raise UserError(f"The first trials all failed alike. {reasons[-1]}")
