"""Playing a request within a number of steps, though nobody knows how long its episodes last."""

from dataclasses import replace

import numpy as np

from evosearch.rollout.request import Outcome, Playing, Request

_RAISE = 4  # the limit of an episode that was cut


def ration(
    request: Request, room: float, longest: int, *, at_least_one: bool = False
) -> Playing[tuple[Outcome, int]]:
    """The outcome of as many of the first episodes as fit, each of them whole; and the steps used.

    Each part that is played would fit even if all its episodes ran to their limit. That limit may
    be lowered as far as the `longest` episode so far. An episode that reaches it is played again.
    """
    total = len(request.seeds)
    if total * request.max_steps <= room:
        outcome = yield request
        return outcome, int(outcome.lengths.sum())

    returns, lengths, moments = np.zeros(total), np.zeros(total, np.int64), None
    metrics = {name: np.zeros(total) for name in request.metrics}
    waiting, used = np.arange(total), 0
    while len(waiting):
        left = int(room - used)
        limit = min(request.max_steps, max(left // len(waiting), longest + 1))
        count = min(len(waiting), left // limit)
        if at_least_one and waiting[0] == 0 and limit < request.max_steps:
            count, limit = 0, request.max_steps
        if count < 1 and not (at_least_one and waiting[0] == 0):
            break
        chosen, waiting = np.split(waiting, [max(count, 1)])
        members, seeds = request.members[chosen], request.seeds[chosen]
        part = yield replace(request, members=members, seeds=seeds, max_steps=limit)
        returns[chosen], lengths[chosen] = part.returns, part.lengths
        for name, values in metrics.items():
            values[chosen] = part.metrics[name]
        moments = moments + part.moments if moments and part.moments else part.moments
        used, longest = used + int(part.lengths.sum()), max(longest, int(part.lengths.max()))
        if limit < request.max_steps and len(cut := chosen[part.lengths == limit]):
            waiting, longest = np.concatenate([cut, waiting]), _RAISE * limit
    whole = waiting[0] if len(waiting) else total
    metrics = {name: values[:whole] for name, values in metrics.items()}
    return Outcome(returns[:whole], lengths[:whole], moments, metrics), used
