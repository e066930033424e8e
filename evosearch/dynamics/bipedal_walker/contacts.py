"""Impulses from the ground. A pair of normal and tangent parts is held as a complex number."""

import numpy as np

from evosearch.dynamics.bipedal_walker.bodies import response
from evosearch.dynamics.bipedal_walker.collision import load_contact, manifold_at
from evosearch.dynamics.bipedal_walker.counts import exceeds, most_of
from evosearch.dynamics.bipedal_walker.layout import (
    DIRECTION,
    FEATURE,
    FIRST,
    GAIN,
    IMPULSE,
    LEVER,
    MANIFOLD_COUNT,
    MASS,
    MAX_MANIFOLDS,
    MEMORIES,
    MEMORY_SIZE,
    POINT_COUNT,
    RELIEF,
    SECOND,
)
from evosearch.dynamics.maths import HALF, ONE, ZERO, Number, fma, jit, least, most
from evosearch.dynamics.rigid.body import SPIN, VELOCITY, load_body, load_point, store_point
from evosearch.dynamics.rigid.contact import locate
from evosearch.dynamics.rigid.plane import (
    NOTHING,
    Point,
    along,
    cross,
    dot,
    perpendicular,
    product,
    scale,
)
from evosearch.dynamics.task import Vector
from evosearch.jit.functions import jit_with
from evosearch.jit.lockstep import Episodes, each

FRICTION = np.float32(np.sqrt(2.5 * 0.2))
MAX_ITERATIONS = 180
MAX_CONDITION = np.float32(1000)  # Of two points that are more alike than this, one is dropped.


@jit
def _prepare_point(state: Vector, leg: int, at: int, point: int) -> tuple[Number, Number]:
    """Gives its normal lever, and its speed from a unit normal impulse."""
    contact, (per_mass, per_inertia) = load_contact(state, at, point), response(leg)
    normal, arm, gap = locate(contact, load_body(state, leg))
    arm = along(arm, normal, HALF * gap if contact.on_leg_face else -HALF * gap)
    lever = complex(cross(arm, normal), dot(arm, normal))
    pushed = fma(per_inertia * lever.real, lever.real, per_mass)
    dragged = fma(per_inertia * lever.imag, lever.imag, per_mass)
    store_point(state, at + DIRECTION, normal)
    store_point(state, at + point + LEVER, lever)
    store_point(state, at + point + MASS, complex(ONE / pushed, ONE / dragged))
    return lever.real, pushed


@jit
def prepare_manifold(state: Vector, leg: int, at: int) -> None:
    per_mass, per_inertia = response(leg)
    first_lever, first = _prepare_point(state, leg, at, FIRST)
    second_lever, second = _prepare_point(state, leg, at, SECOND)
    coupling = fma(per_inertia * first_lever, second_lever, per_mass)
    determinant = first * second - coupling * coupling
    has_two = (state[at + POINT_COUNT] > ONE) & (first * first < MAX_CONDITION * determinant)
    state[at + FIRST + RELIEF], state[at + SECOND + RELIEF] = coupling / first, coupling / second
    state[at + GAIN] = first * second / determinant if has_two else ZERO


@jit
def has_two_points(state: Vector, at: int) -> Number:
    return state[at + GAIN] != ZERO


@jit
def _rub(state: Vector, leg: int, at: int, slide: Number, spin: Number) -> tuple[Number, Number]:
    """Gives the change in a point's friction, and the leg's spin after it."""
    lever, old = state[at + LEVER + 1], state[at + IMPULSE + 1]
    grip = FRICTION * state[at + IMPULSE]
    enough = -state[at + MASS + 1] * fma(lever, spin, slide)
    change = most(least(enough, grip - old), -grip - old)
    state[at + IMPULSE + 1] = old + change
    return change, fma(response(leg).per_inertia * lever, change, spin)


@jit
def _enough(state: Vector, at: int, rise: Number, spin: Number) -> Number:
    """The normal impulse that would stop the point."""
    return fma(-state[at + MASS], fma(state[at + LEVER], spin, rise), state[at + IMPULSE])


@jit
def _share(state: Vector, at: int, rise: Number, spin: Number) -> tuple[Number, Number]:
    """The normal impulses of two points, found together."""
    a, b, has_two = at + FIRST, at + SECOND, has_two_points(state, at)
    a_relief, b_relief = state[a + RELIEF], state[b + RELIEF]
    # What each would need if the other carried nothing.
    a_alone = fma(a_relief, state[b + IMPULSE], _enough(state, a, rise, spin))
    b_alone = fma(b_relief, state[a + IMPULSE], _enough(state, b, rise, spin))
    a_shared, b_shared = fma(-a_relief, b_alone, a_alone), fma(-b_relief, a_alone, b_alone)
    needs_b = has_two & (b_shared > ZERO)
    both, gain = needs_b & (a_shared > ZERO), state[at + GAIN]
    return (
        a_shared * gain if both else ZERO if needs_b else most(a_alone, ZERO),
        b_shared * gain if both else most(b_alone, ZERO) if needs_b else ZERO,
    )


@jit
def _relax(state: Vector, leg: int, at: int, may_have_two: bool) -> None:
    """One iteration of a manifold: friction first.

    A lane with one point gets the same numbers whether or not another lane has two.
    """
    (per_mass, per_inertia), a, b = response(leg), at + FIRST, at + SECOND
    normal, velocity = load_point(state, at + DIRECTION), load_point(state, leg + VELOCITY)
    rise, slide = dot(normal, velocity), cross(normal, velocity)
    drag, spin = _rub(state, leg, a, slide, state[leg + SPIN])
    if may_have_two:
        more, spin = _rub(state, leg, b, fma(per_mass, drag, slide), spin)
        a_load, b_load = _share(state, at, rise, spin)
        drag, load = drag + more, b_load - state[b + IMPULSE]
        state[b + IMPULSE] = b_load
        spin = fma(per_inertia * state[b + LEVER], load, spin)
    else:
        a_load, load = most(_enough(state, a, rise, spin), ZERO), ZERO
    change = a_load - state[a + IMPULSE]
    state[a + IMPULSE] = a_load
    state[leg + SPIN] = fma(per_inertia * state[a + LEVER], change, spin)
    normal, load = scale(normal, per_mass), load + change if may_have_two else change
    store_point(
        state, leg + VELOCITY, along(along(velocity, perpendicular(normal), drag), normal, load)
    )


@jit
def _restore(state: Vector, leg: int, at: int, normal: Point, is_there: bool) -> None:
    impulse = NOTHING
    for point in range(2 * MAX_MANIFOLDS - 1, -1, -1):  # The first match counts.
        memory = leg + MEMORIES + point * MEMORY_SIZE
        remembered = load_point(state, memory + 1)
        impulse = remembered if is_there & (state[memory] == state[at + FEATURE]) else impulse
    store_point(state, at + IMPULSE, impulse)
    (per_mass, per_inertia), velocity = response(leg), load_point(state, leg + VELOCITY)
    store_point(state, leg + VELOCITY, along(velocity, product(normal, impulse), per_mass))
    state[leg + SPIN] += per_inertia * dot(load_point(state, at + LEVER), impulse)


@jit
def warm_start(state: Vector, leg: int, at: int) -> None:
    """Start from the impulses that the same features had in the last step."""
    normal = load_point(state, at + DIRECTION)
    _restore(state, leg, at + FIRST, normal, True)
    _restore(state, leg, at + SECOND, normal, has_two_points(state, at))


@jit
def _remember_point(state: Vector, memory: int, at: int, is_there: bool) -> None:
    state[memory] = state[at + FEATURE] if is_there else ZERO
    store_point(state, memory + 1, load_point(state, at + IMPULSE))


@jit
def remember(state: Vector, leg: int, slot: int) -> None:
    at, memory = manifold_at(leg, slot), leg + MEMORIES + 2 * slot * MEMORY_SIZE
    is_there = exceeds(state, leg + MANIFOLD_COUNT, slot)
    _remember_point(state, memory, at + FIRST, is_there)
    _remember_point(state, memory + MEMORY_SIZE, at + SECOND, is_there & has_two_points(state, at))


@jit
def forget(state: Vector, leg: int, memory: int) -> None:
    """Drop a remembered point, unless it is among the present ones."""
    feature, is_there = state[memory], False
    for slot in range(MAX_MANIFOLDS):
        at = manifold_at(leg, slot)
        is_second = (feature == state[at + SECOND + FEATURE]) & exceeds(state, at + POINT_COUNT, 1)
        is_in_slot = (feature == state[at + FIRST + FEATURE]) | is_second
        is_there |= is_in_slot & exceeds(state, leg + MANIFOLD_COUNT, slot)
    state[memory] = feature if is_there else ZERO


@jit_with(forceinline=False)
def prepare_leg(episodes: Episodes, leg: int, is_warm: np.bool_) -> None:
    for slot in range(most_of(episodes, leg + MANIFOLD_COUNT)):
        group, at = each(episodes, exceeds, leg + MANIFOLD_COUNT, slot), manifold_at(leg, slot)
        each(group, prepare_manifold, leg, at)
        if is_warm:
            each(group, warm_start, leg, at)


@jit
def relax_leg(episodes: Episodes, leg: int) -> None:
    """One iteration of each of its manifolds."""
    for slot in range(MAX_MANIFOLDS):
        episodes, at = each(episodes, exceeds, leg + MANIFOLD_COUNT, slot), manifold_at(leg, slot)
        if not episodes:
            break
        if each(episodes, has_two_points, at):
            each(episodes, _relax, leg, at, np.True_)
        else:
            each(episodes, _relax, leg, at, np.False_)
