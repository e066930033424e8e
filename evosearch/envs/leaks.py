"""State that outlives `reset`. It makes a return depend on earlier episodes, so it is refused.

An unseeded env also gives two episodes for one seed, and is allowed. What tells them apart is that
a leak repeats exactly: every new env drifts in the same way.
"""

import copy
from collections.abc import Callable, Collection
from typing import Any

import gymnasium
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from evosearch.envs.making import Env, layers
from evosearch.envs.masks import METHOD
from evosearch.envs.probe import Probe, Trace
from evosearch.envs.state import Variable, changed, pinned_generators, read_values
from evosearch.errors import UserError

PROOFS = 6
"""How often a difference must repeat before we rule out chance."""

_NAMED_VARIABLES = 4
_NO_NEED = "evosearch normalises observations itself, and needs no scaling of rewards."


def refuse_normalisers(env: Env, name: str) -> None:
    for layer in layers(env):
        is_running = isinstance(layer, NormalizeObservation) and layer.update_running_mean
        if is_running or isinstance(layer, NormalizeReward):
            harm = (
                "the saved policy would not work without its running statistics"
                if is_running
                else "returns would be in its running scale, and not the task's"
            )
            raise UserError(
                f"{name} is wrapped in {type(layer).__name__}, so {harm}. Remove the wrapper: "
                f"{_NO_NEED}"
            )


def leak_error(name: str, suspects: Collection[Variable]) -> UserError:
    message = f"The episodes of {name} depend on earlier ones: reset leaves some state behind"
    likeliest = sorted(suspects, key=lambda each: (each.is_count, each.home == "env", each.name))
    if names := list(dict.fromkeys(suspect.name for suspect in likeliest)):
        message += f" ({', '.join(names[:_NAMED_VARIABLES])})"
    message += ". Returns would not be the task's own, so make reset clear it."
    if any(suspect.home == "wrapper" for suspect in suspects):
        message += f" Remove a wrapper that keeps running statistics: {_NO_NEED}"
    return UserError(message)


def refuse_leaks(probe: Probe, steps: int) -> bool:
    """For an env that gave two episodes for one seed. Returns whether it needs a new copy for each
    episode, because it keeps variables whose effect its randomness hides."""
    name, first = probe.settings.name, _three_plays(probe, steps)
    if first[0] == first[1] == first[2]:
        return False
    is_proven = all(_three_plays(probe, steps) == first for _ in range(PROOFS - 1))
    drifted, untouched = _drift(probe, steps)
    if is_proven:
        raise leak_error(name, drifted)
    # A new env would not clear the variables of a class or a module. If the env starts at random,
    # that explains the difference, and a counter among them is likely to be harmless.
    starts_agree = len({trace[0] for trace in first}) == 1
    shared = drifted if starts_agree else {v for v in untouched if not v.is_count}
    if shared := {variable for variable in shared if variable.home == "process"}:
        raise leak_error(name, shared)
    refuse_drifting_wrappers(probe, steps)
    return any(variable.home == "env" for variable in untouched)


def refuse_drifting_wrappers(probe: Probe, steps: int) -> None:
    """Shows the wrappers one recorded episode again and again, whatever the env would do."""
    *wrappers, inner = layers(probe.env)
    if not wrappers or not isinstance(innermost := wrappers[-1], gymnasium.Wrapper):
        return
    innermost.env = _Recording(inner, probe.saw_mask)
    try:
        _, second, third = (_play_pinned(probe, 0, steps) for _ in range(3))
        drifted = {variable for variable in _drift(probe, steps)[0] if variable.home != "env"}
    finally:
        innermost.env = inner
    if second != third and drifted:
        raise leak_error(probe.settings.name, drifted)


class _Recording(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, is_masked: bool) -> None:
        super().__init__(env)
        self._own_mask = getattr(env, METHOD, None) if is_masked else None
        self._played: list[Any] = []
        self._position = 0
        if callable(self._own_mask):  # The env's own would give the mask of the recording's end.
            setattr(self, METHOD, lambda: self._played[self._position - 1][2])

    def reset(self, **arguments: Any) -> Any:
        self._position = 0
        return self._next(lambda: self.env.reset(**arguments))

    def step(self, action: Any) -> Any:
        return self._next(lambda: self.env.step(action))

    def _next(self, play: Callable[[], Any]) -> Any:
        if self._position == len(self._played):
            *values, info = play()
            mask = self._own_mask() if callable(self._own_mask) else None
            self._played.append((copy.deepcopy(values), info, copy.copy(mask)))
        values, info, _ = self._played[self._position]
        self._position += 1
        return *copy.deepcopy(values), dict(info)


def _drift(probe: Probe, steps: int) -> tuple[set[Variable], set[Variable]]:
    """The variables that differ between two starts from one seed, and those among them that the
    second `reset` did not touch."""
    snapshots = []
    for length in (0, steps, 0):
        _play_pinned(probe, 0, length)
        snapshots.append(read_values(probe.env))
    start, end, restart = snapshots
    drifted = changed(start, restart)
    return drifted, drifted - changed(end, restart)


def _three_plays(probe: Probe, steps: int) -> list[Trace]:
    """Seed 0 on a new env, and then twice on another that has played seed 1."""
    traces = []
    for seeds in ([0], [1, 0, 0]):
        with pinned_generators(None):
            probe.renew()
        traces += [_play_pinned(probe, seed, steps) for seed in seeds]
    return [traces[0], *traces[2:]]


def _play_pinned(probe: Probe, seed: int, steps: int) -> Trace:
    with pinned_generators(probe.env):
        return probe.play(seed, steps)
