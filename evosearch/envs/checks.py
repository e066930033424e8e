"""The check at the start: how an env's episodes must be played for its returns to be true."""

from contextlib import closing
from dataclasses import dataclass
from itertools import islice, zip_longest

from evosearch.envs import leaks
from evosearch.envs.making import Env, is_stock, make_env, time_limit
from evosearch.envs.probe import Probe, Trace
from evosearch.envs.step_cap import StepCap, choose_cap

_OPENING = 30


@dataclass(frozen=True)
class Behaviour:
    """The defaults describe an env of Gymnasium's own."""

    reproducible: bool = True
    one_at_a_time: bool = False
    """A process cannot hold two copies, or they may disturb each other."""
    single_use: bool = False
    """Each episode needs a new env."""
    needs_watching: bool = False
    """State may yet be found to outlive `reset`, under better policies or after more episodes."""
    cap: StepCap | None = None
    """For an env that has no time limit."""
    masked: bool = False
    """It gives action masks, and the settings say to obey them."""


def examine(probe: Probe) -> Behaviour:
    """Refuses an env that breaks Gymnasium's interface, or whose `reset` leaves state behind."""
    leaks.refuse_normalisers(probe.env, probe.settings.name)
    stock = is_stock(probe.env)
    single_use, limit = keeps_box2d_world(probe.env), time_limit(probe.env)
    cap = None if limit else choose_cap(probe)
    steps = _OPENING if stock else cap.steps if cap else limit
    assert steps is not None

    def replay(*, on_new_env: bool = single_use) -> Trace:
        if on_new_env:
            probe.renew()
        return probe.play(0, steps)

    first = replay(on_new_env=single_use or cap is not None)
    if single_use:
        probe.renew()
    try:
        in_company, opening = _play_beside_a_twin(probe, steps)
    except (Exception, SystemExit):  # If the twin was not the cause, the error comes again.
        probe.renew()
        probe.play(1, _OPENING)
        in_company, opening = None, probe.play(0, _OPENING)
    one_at_a_time = in_company != first
    reproducible = (single_use or opening == first[: _OPENING + 1]) and (
        not one_at_a_time or replay() == first == replay()
    )
    if not (reproducible or single_use):
        single_use = leaks.refuse_leaks(probe, steps)
    elif single_use:  # A new env for each episode would hide a wrapper's running statistics.
        leaks.refuse_drifting_wrappers(probe, _OPENING)
    needs_watching = reproducible and not (stock or single_use)
    return Behaviour(reproducible, one_at_a_time, single_use, needs_watching, cap, probe.saw_mask)


def keeps_box2d_world(env: Env) -> bool:
    """Box2D orders contacts by a world's history. Where `reset` keeps the world, as BipedalWalker's
    does, only a new env plays a seed's episode exactly."""
    world = getattr(env.unwrapped, "world", None)
    if not type(world).__module__.startswith("Box2D"):
        return False
    env.reset(seed=0)
    return getattr(env.unwrapped, "world", None) is world


def _play_beside_a_twin(probe: Probe, steps: int) -> tuple[Trace | None, Trace]:
    """Seed 0 while a second env plays seed 1, and then how seed 0 opens in that second env."""
    with closing(make_env(probe.settings)) as twin:
        pairs = islice(zip_longest(probe.trace(0), probe.trace(1, twin=twin)), steps + 1)
        in_company = [seen for seen, _ in pairs if seen is not None]
        return in_company, list(islice(probe.trace(0, twin=twin), _OPENING + 1))
