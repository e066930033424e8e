"""From tuning scores to a winner whose score can be believed.

The best trial was partly lucky. So the best few train again on fresh seeds, and the best of
those is measured on held-out seeds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from evosearch.core import seeds
from evosearch.errors import UserError
from evosearch.results.records import Role
from evosearch.settings.search import SearchSettings
from evosearch.tuning.trials import DEFAULTS, Trial, finished_count, ranked


@dataclass(frozen=True)
class Retraining:
    """A trial's settings, on the full budget."""

    role: Role
    trial: Trial
    seed: int
    repeats: int


Train = Callable[[Sequence[Retraining]], Sequence[Sequence[float]]]
"""Gives each retraining's objective, seed by seed; nothing for one that failed."""


def challengers(trials: Sequence[Trial], count: int) -> list[Trial]:
    """The best complete trials that differ from the defaults and from each other."""
    chosen = [trials[DEFAULTS]]
    for trial in ranked(trials):
        if len(chosen) > count or trial.state != "complete":
            break
        if all(trial.params != other.params for other in chosen):
            chosen.append(trial)
    return chosen[1:]


def select(trials: Sequence[Trial], search: SearchSettings, seed: int, train: Train) -> None:
    """Race the finalists against the defaults, then train the winner and the baseline."""
    seen = finished_count(trials)  # so that an extended study selects on new seeds
    winner = defaults = trials[DEFAULTS]
    if rivals := challengers(trials, search.finalists):
        field = [defaults, *rivals]  # first, so that they win a tie
        fresh = seeds.derive(seed, "selection", seen)
        scores = train([Retraining("finalist", t, fresh, search.selection_repeats) for t in field])
        means = {t.number: fmean(s) for t, s in zip(field, scores, strict=True) if s}
        if not means:
            raise UserError(
                "Every finalist failed on the full budget, so there is no winner. If the cause "
                "has passed, raise search.trials to select again."
            )
        winner = trials[max(means, key=means.__getitem__)]

    held_out = seeds.derive(seed, "final", seen)
    final = [Retraining("winner", winner, held_out, search.final_repeats)]
    if winner is not defaults:
        final.append(Retraining("baseline", defaults, held_out, search.final_repeats))
    if not train(final)[0]:
        raise UserError(f"The winner, trial {winner.number}, failed on its final seeds.")
