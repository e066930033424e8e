"""Where to cut the episodes of an env that has no time limit, so that only endless ones are cut."""

from dataclasses import dataclass
from itertools import islice, repeat

from evosearch.envs.probe import Probe, random_actions
from evosearch.errors import UserError

LONGEST = 50_000
"""An episode that outlasts this many steps is taken never to end."""
CAPS = (1_000, 10_000, 2 * LONGEST)
"""They are few and far apart, so that an unseeded env gets the same one in every process."""

_MOST_EPISODES = 8
_BRIEF = 100


@dataclass(frozen=True)
class StepCap:
    steps: int
    endless: bool = False
    """Whether an episode was seen not to end."""


def choose_cap(probe: Probe) -> StepCap:
    """The lowest cap that leaves twice the room that episodes of random actions need."""
    lengths: list[int] = []
    while not _suffice(lengths):
        if (length := _length(probe, len(lengths), LONGEST)) is None:
            return StepCap(CAPS[0], endless=True)
        lengths.append(length)
    cap = next(cap for cap in CAPS if cap >= 2 * max(lengths))
    # Random actions also leave a maze, sooner or later, in which most policies would never end.
    is_long_by_chance = cap > CAPS[0] and max(lengths) > 2 * min(lengths)
    if is_long_by_chance and not all(
        _length(probe, seed, min(cap, LONGEST), steady=True) for seed in range(2)
    ):
        return StepCap(CAPS[0], endless=True)
    return StepCap(cap)


def _suffice(lengths: list[int]) -> bool:
    if len(lengths) < 2:
        return False
    is_settled = max(lengths) <= _BRIEF or max(lengths) == min(lengths)
    return is_settled or len(lengths) == _MOST_EPISODES or sum(lengths) > LONGEST


def _length(probe: Probe, seed: int, most: int, *, steady: bool = False) -> int | None:
    """None if the episode outlasts `most` steps. A steady one repeats a single action."""
    actions = repeat(next(random_actions(probe.env.action_space, seed))) if steady else None
    length = 0
    try:
        for length, _ in enumerate(islice(probe.trace(seed, actions), most + 2)):  # noqa: B007
            pass
    except Exception as error:
        if length < CAPS[0] or isinstance(error, UserError):
            raise
        # An env that never ends need not be fit for so many steps: it may run out of data.
        probe.renew()
        return None
    return length if length <= most else None
