"""Applies the step cap to requests, and counts the episodes that were cut or not finite."""

from collections import Counter
from dataclasses import replace

import numpy as np

from evosearch.core.arrays import Integers
from evosearch.envs.description import EnvInfo
from evosearch.envs.step_cap import LONGEST, StepCap
from evosearch.errors import UserError
from evosearch.results.training import Repeat
from evosearch.rollout.request import Outcome, Playing, Request

_UNLIMITED = 10**18
_SEEDS_TRIED = 8
_EQUAL_ENDS = 3


class Referee:
    """The counts are by set of episodes: `train`, `validation` or `test`.

    An env whose episodes fail early under random actions may have a time limit of its own, which
    only a good policy reaches. So an episode that meets the cap is played on to look for that
    limit, until one is seen never to end. Those steps are no part of the budget.
    """

    def __init__(self, env: EnvInfo) -> None:
        self.cap = env.behaviour.cap
        self.max_steps = _UNLIMITED if self.cap else env.max_steps
        """What a request for whole episodes should ask for."""
        self.cut: Counter[str] = Counter()
        self.not_finite: Counter[str] = Counter()

    def play(self, request: Request) -> Playing[Outcome]:
        if (cap := self.cap) is None or request.max_steps <= cap.steps:
            outcome = yield request
        else:
            outcome = yield replace(request, max_steps=cap.steps)
            if len(cut := np.flatnonzero(outcome.lengths == cap.steps)):
                self.cap = yield from _look_ahead(request, cut[0], cap)
                if self.cap.steps > cap.steps:
                    return (yield from self.play(request))
                self.cut[_set_name(request)] += len(cut)
                _require_metrics(outcome, cut, cap)
        if spoilt := len(outcome.returns) - np.count_nonzero(np.isfinite(outcome.returns)):
            self.not_finite[_set_name(request)] += int(spoilt)
        return outcome

    def noted_in(self, repeat: Repeat) -> Repeat:
        """The repeat with these counts added. A cap that cut nothing replaces none that did."""
        is_noted = self.cut or not repeat.cut
        return replace(
            repeat,
            not_finite=repeat.not_finite | self.not_finite,
            cut=repeat.cut | self.cut,
            step_cap=self.cap.steps if self.cap and is_noted else repeat.step_cap,
        )


def _require_metrics(outcome: Outcome, cut: Integers, cap: StepCap) -> None:
    """Episodes that never end are mostly failures, so leaving them out would flatter the mean."""
    for name, values in outcome.metrics.items():
        if np.isnan(values[cut]).any():
            raise UserError(
                f"env.metrics: an episode was cut after {cap.steps} steps, and its last info has "
                f"no value for {name!r}. Give the key in every step's info. If it may be None "
                "there, set env.max_episode_steps too."
            )


def _look_ahead(request: Request, episode: int, cap: StepCap) -> Playing[StepCap]:
    """A time limit shows as one policy's long episodes all ending at the same step.

    An end at varying steps does not raise the cap. A better policy might never end, and would then
    score less than those that fail late.
    """
    if cap.endless or cap.steps > LONGEST:
        return cap
    weights, ends = request.weights[request.members[episode]], []
    for offset in range(_SEEDS_TRIED):
        seeds = request.seeds[episode : episode + 1] + offset
        solo = Request.solo(weights, seeds, request.normaliser, LONGEST + 1)
        length = int((yield replace(solo, tentative=True)).lengths[0])
        if length > LONGEST:
            return replace(cap, endless=True)
        if length >= cap.steps:
            ends.append(length)
        if len(set(ends)) > 1:
            break
        if len(ends) == _EQUAL_ENDS or ends == [cap.steps]:
            return StepCap(length + 1)
    return cap


def _set_name(request: Request) -> str:
    return request.episode_set.name.lower()
