"""Box2D's time-of-impact pass: a leg that hit the ground goes back to the moment it did.

A moment is a share of the leg's sweep. The search takes the axis along which the two shapes are
closest at a moment known to be SAFE, and moves that moment up to where the gap along it closes.
"""

import numpy as np

from evosearch.dynamics.bipedal_walker.bodies import half_size
from evosearch.dynamics.bipedal_walker.collision import (
    collide,
    find_contacts,
    load_contact,
    store_face,
)
from evosearch.dynamics.bipedal_walker.contacts import (
    MAX_ITERATIONS,
    forget,
    prepare_leg,
    relax_leg,
)
from evosearch.dynamics.bipedal_walker.counts import exceeds, most_of, set_to
from evosearch.dynamics.bipedal_walker.layout import (
    EARLY,
    EARLY_GAP,
    FIRST,
    IMPACT,
    IMPACT_PAIR,
    LATE,
    LATE_GAP,
    LEG_SIZE,
    MEMORIES,
    MEMORY_SIZE,
    NORMAL,
    ON_LEG_FACE,
    PAIR_COUNT,
    POINT,
    PROBE,
    ROOT,
    SAFE,
    SECONDS_LEFT,
    SWEEP,
    SWEEP_TURN,
    TURN,
    WORST_GAP,
)
from evosearch.dynamics.bipedal_walker.pairs import (
    follow,
    leg_shape,
    leg_shape_at_start,
    load_piece,
    pair_at,
    swept_bounds,
)
from evosearch.dynamics.bipedal_walker.positions import lift_leg
from evosearch.dynamics.bipedal_walker.shapes import (
    Rectangle,
    bounds,
    bounds_gap,
    corner_towards,
    reach,
    to_nearest_corner,
    widest_gap,
)
from evosearch.dynamics.maths import HALF, ONE, PI, TWO, ZERO, Number, clip, fma, jit, least, most
from evosearch.dynamics.rigid.body import (
    ANGLE,
    SPIN,
    TIME_STEP,
    Body,
    between,
    coast,
    load_body,
    load_point,
    store_body,
    store_point,
    store_pose,
)
from evosearch.dynamics.rigid.contact import (
    ARRIVED_GAP,
    IMPACT_GAP,
    IMPACT_LIFT_SHARE,
    LIFTED_GAP,
    MAX_IMPACT_LIFTS,
    MAX_IMPACTS,
    MAX_ROOT_STEPS,
    SMALLEST_GAP,
    TOLERANCE,
    TOUCHING,
    locate,
    next_guess,
)
from evosearch.dynamics.rigid.plane import dot, length, product, rotation, scale
from evosearch.dynamics.task import Vector
from evosearch.jit.functions import jit_with
from evosearch.jit.lockstep import Episodes, each

MAX_AXES, MAX_CORNERS = 20, 4
LATEST = np.float32(1 - 10 * 2.0**-23)
MAX_DIP = np.float32(0.08)  # m that a corner's arc sags under its chord, for a radian squared
SETTLED = np.float32(1e-6)  # m/s and rad/s: an iteration that changes no more is the last
DISCARDED = TWO  # a SAFE moment that ends the search


@jit
def _leg_at(state: Vector, leg: int, moment: Number) -> tuple[Body, Rectangle]:
    body = between(load_body(state, leg + SWEEP), load_body(state, leg), moment)
    return body, Rectangle(body.centre, rotation(body.angle), half_size(leg))


@jit
def _may_hit(state: Vector, leg: int, at: int) -> Number:
    """Not if it stays clear of the piece's bounds, or begins and ends clear of one of its faces."""
    piece, start = load_piece(state, at), leg_shape_at_start(state, leg)
    start_gap, normal = widest_gap(piece, start)
    end = leg_shape(state, leg)
    end_gap = dot(normal, end.centre - piece.centre) - reach(piece, normal) - reach(end, normal)
    is_near = bounds_gap(bounds(piece), swept_bounds(state, leg)) < TOUCHING
    state[SAFE] = ZERO
    dip = MAX_DIP * dot(end.axis - start.axis, end.axis - start.axis)
    return is_near & (least(start_gap, end_gap) - dip < ARRIVED_GAP)


@jit
def _choose_axis(state: Vector, leg: int, at: int) -> Number:
    """Says whether the shapes are still apart. If they overlap there is no impact to find."""
    piece, shape = load_piece(state, at), _leg_at(state, leg, state[SAFE])[1]
    from_ground, from_leg = to_nearest_corner(piece, shape), to_nearest_corner(shape, piece)
    # Between two corners the axis does not turn with the leg.
    is_face = (from_leg.real == ZERO) | (from_leg.imag == ZERO)
    on_leg_face = is_face & (dot(from_leg, from_leg) < dot(from_ground, from_ground))
    way, owner = (from_leg, shape) if on_leg_face else (from_ground, piece)
    distance = length(way)
    local = scale(way, ONE / distance)
    offset = fma(abs(local.real), owner.half.real, abs(local.imag) * owner.half.imag)
    normal = local if on_leg_face else product(piece.axis, local)
    store_face(
        state,
        PROBE,
        on_leg_face,
        normal,
        offset + (ZERO if on_leg_face else dot(normal, piece.centre)),
    )
    overlaps = most(widest_gap(piece, shape)[0], widest_gap(shape, piece)[0]) <= ZERO
    state[SAFE], state[ROOT] = DISCARDED if overlaps else state[SAFE], ONE
    return (distance >= ARRIVED_GAP) & (not overlaps)


@jit
def _gap_at(state: Vector, leg: int, moment: Number) -> Number:
    return locate(load_contact(state, PROBE, FIRST), _leg_at(state, leg, moment)[0])[2]


@jit
def _bracket(state: Vector, leg: int, at: int) -> Number:
    """Take the corner that is deepest at the ROOT so far. Says whether it is too deep."""
    piece, shape = load_piece(state, at), _leg_at(state, leg, state[ROOT])[1]
    normal = load_point(state, PROBE + NORMAL)
    corner = corner_towards(piece, -product(shape.axis, normal))
    on_ground = piece.centre + product(piece.axis, corner)
    corner = on_ground if state[PROBE + ON_LEG_FACE] else corner_towards(shape, -normal)
    store_point(state, PROBE + FIRST + POINT, corner)
    safe, root = state[SAFE], state[ROOT]
    gap = _gap_at(state, leg, root)
    state[EARLY], state[EARLY_GAP] = safe, _gap_at(state, leg, safe)
    state[LATE], state[LATE_GAP] = root, gap
    state[SAFE] = DISCARDED if gap > ARRIVED_GAP else root if gap > IMPACT_GAP else safe
    return gap <= IMPACT_GAP


@jit
def _narrow(state: Vector, leg: int, attempt: int) -> Number:
    """Says whether the root is still to be found."""
    early, late = load_point(state, EARLY), load_point(state, LATE)
    moment = next_guess(attempt, early.real, early.imag, late.real, late.imag)
    gap = _gap_at(state, leg, moment)
    store_point(state, EARLY, complex(moment, gap) if gap > SMALLEST_GAP else early)
    store_point(state, LATE, late if gap > SMALLEST_GAP else complex(moment, gap))
    state[ROOT] = moment
    return abs(gap - SMALLEST_GAP) >= TOLERANCE


@jit
def _is_earliest(state: Vector) -> Number:
    return state[SAFE] < state[IMPACT]


@jit
def _record(state: Vector, leg: int, pair: int) -> None:
    """Box2D passes over an impact that gives no point of contact."""
    piece, shape = load_piece(state, pair_at(leg, pair)), _leg_at(state, leg, state[SAFE])[1]
    touches = collide(state, PROBE, shape, piece, ZERO)
    state[IMPACT] = state[SAFE] if touches else state[IMPACT]
    state[IMPACT_PAIR] = np.float32(pair) if touches else state[IMPACT_PAIR]


@jit
def _find_impact(episodes: Episodes, leg: int, pair: int) -> None:
    at = pair_at(leg, pair)
    candidates = apart = each(episodes, _may_hit, leg, at)
    for _ in range(MAX_AXES):
        if not apart:
            break
        apart = deep = each(apart, _choose_axis, leg, at)
        for _ in range(MAX_CORNERS):
            if not deep:
                break
            deep = searching = each(deep, _bracket, leg, at)
            for attempt in range(MAX_ROOT_STEPS):
                if not searching:
                    break
                searching = each(searching, _narrow, leg, attempt)
        apart = each(apart, _is_earliest)
    earliest = each(candidates - apart, _is_earliest)
    if earliest:
        each(earliest, _record, leg, pair)


@jit
def _go_back(state: Vector, leg: int) -> None:
    body, shape = _leg_at(state, leg, state[IMPACT])
    store_pose(state, leg, body)
    store_point(state, leg + TURN, shape.axis)
    state[SECONDS_LEFT] *= ONE - state[IMPACT]


@jit
def _has_impact(state: Vector) -> Number:
    return state[IMPACT] < LATEST


@jit
def _is_too_deep(state: Vector) -> Number:
    return state[WORST_GAP] < LIFTED_GAP


@jit
def _has_changed_speed(state: Vector, leg: int) -> Number:
    old, new = load_body(state, leg + SWEEP), load_body(state, leg)
    store_body(state, leg + SWEEP, new)
    change = new.velocity - old.velocity
    return abs(change.real) + abs(change.imag) + abs(new.spin - old.spin) > SETTLED


@jit
def begin_sweep(state: Vector, leg: int) -> None:
    store_body(state, leg + SWEEP, load_body(state, leg))
    store_point(state, leg + SWEEP_TURN, rotation(state[leg + ANGLE]))


@jit
def move(state: Vector, body: int) -> None:
    """For the time that is left, and by no more than a quarter turn."""
    seconds = state[SECONDS_LEFT]
    fastest = HALF * PI / seconds
    state[body + SPIN] = clip(state[body + SPIN], -fastest, fastest)
    store_pose(state, body, coast(load_body(state, body), seconds))


@jit
def _stop(episodes: Episodes, leg: int) -> None:
    """Solve for the leg with no hinges, at the moment of its impact."""
    each(episodes, _go_back, leg)
    find_contacts(episodes, leg, np.True_)
    for memory in range(leg + MEMORIES, leg + LEG_SIZE, MEMORY_SIZE):
        each(episodes, forget, leg, memory)
    deep = episodes
    for _ in range(MAX_IMPACT_LIFTS):
        each(deep, set_to, WORST_GAP, TOUCHING)
        lift_leg(deep, leg, IMPACT_LIFT_SHARE)
        deep = each(deep, _is_too_deep)
        if not deep:
            break
    each(episodes, begin_sweep, leg)
    prepare_leg(episodes, leg, np.False_)
    busy = episodes
    for _ in range(MAX_ITERATIONS):
        relax_leg(busy, leg)
        busy = each(busy, _has_changed_speed, leg)
        if not busy:
            break


@jit_with(forceinline=False)
def replay_impacts(episodes: Episodes, leg: int) -> None:
    each(episodes, set_to, SECONDS_LEFT, TIME_STEP)
    for _ in range(MAX_IMPACTS):
        each(episodes, set_to, IMPACT, ONE)
        for pair in range(most_of(episodes, leg + PAIR_COUNT) - 1, -1, -1):
            _find_impact(each(episodes, exceeds, leg + PAIR_COUNT, pair), leg, pair)
        episodes = each(episodes, _has_impact)
        if not episodes:
            return
        _stop(episodes, leg)
        each(episodes, move, leg)
        follow(episodes, leg)
