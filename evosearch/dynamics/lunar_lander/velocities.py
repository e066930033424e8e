"""The speeds at the end of a step, given the hinges and the ground."""

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import (
    FEATURES,
    HULL,
    LEFT,
    LEGS,
    MOTOR,
    RIGHT,
    STOP,
    hull_arm,
    leg_arm,
    load_lander,
    outwards,
)
from evosearch.dynamics.lunar_lander.contacts import (
    apply_impulse,
    contact_row,
    relax_one,
    relax_two,
)
from evosearch.dynamics.lunar_lander.mechanism import (
    Mobility,
    Speeds,
    Swings,
    accumulate,
    leg_momentum,
    leg_spin,
    mobility,
    momenta,
    respond,
    respond_at,
    with_speed,
)
from evosearch.dynamics.lunar_lander.motors import (
    MAX_IMPULSE,
    MIN_SPREAD,
    likely_stopped,
    run_motor,
    should_stop,
    spread,
)
from evosearch.dynamics.lunar_lander.workspace import (
    CONTACT,
    DRIVEN,
    FIRST,
    IMPULSE,
    MOBILITY,
    MOMENTUM,
    PASSES,
    ROW,
    SECOND,
    SPEEDS,
    SPREAD,
    STOPPED,
    SWINGS,
    TWIST,
    WARM_IMPULSE,
    WARM_MOTOR,
    is_active,
)
from evosearch.dynamics.maths import ONE, ZERO, Number, clip, jit, most
from evosearch.dynamics.rigid.body import load_body, store_body
from evosearch.dynamics.rigid.plane import NOTHING, Point, dot, perpendicular
from evosearch.dynamics.task import Vector
from evosearch.jit.lockstep import Episodes, each, every
from evosearch.jit.records import load, store

ITERATIONS = np.float32(180)  # Box2D's, which the passes here share out
FEW_PASSES, MANY_PASSES = np.float32(6), np.float32(18)  # Two contacts on one leg need many.
MAX_GUESSES = 3  # odd, so that a leg that keeps meeting its stop and leaving it ends there


@jit
def _last_impulse(state: Vector, leg: int, feature: Number) -> Point:
    first, second = load(state, leg + FIRST, IMPULSE), load(state, leg + SECOND, IMPULSE)
    was_first, was_second = feature == state[leg + FEATURES], feature == state[leg + FEATURES + 1]
    return first if was_first else second if was_second else NOTHING


@jit
def _recall(state: Vector, leg: int) -> None:
    """Take the impulses to start from, and the first guess, from the step before."""
    first = load(state, leg + FIRST, CONTACT).feature
    second = load(state, leg + SECOND, CONTACT).feature
    store(state, leg + FIRST, WARM_IMPULSE, _last_impulse(state, leg, first))
    store(state, leg + SECOND, WARM_IMPULSE, _last_impulse(state, leg, second))
    store(state, leg + FIRST, IMPULSE, NOTHING)
    store(state, leg + SECOND, IMPULSE, NOTHING)
    state[leg + FEATURES], state[leg + FEATURES + 1] = first, second

    angle = spread(load_body(state, HULL), load_body(state, leg), leg)
    motor, stop = state[leg + MOTOR], state[leg + STOP]
    if angle > MIN_SPREAD:  # The motor at once takes over what the inner stop gave.
        motor = clip(motor + stop, -MAX_IMPULSE, MAX_IMPULSE)
    state[leg + SPREAD], state[leg + WARM_MOTOR] = angle, motor
    state[leg + STOPPED], state[leg + TWIST] = likely_stopped(angle, stop), ZERO


@jit
def _weigh(state: Vector) -> None:
    lander = load_lander(state)
    swings = Swings(
        perpendicular(hull_arm(lander.hull)),
        perpendicular(leg_arm(lander.right, RIGHT)),
        perpendicular(leg_arm(lander.left, LEFT)),
    )
    store(state, HULL, SWINGS, swings)
    store(state, HULL, MOMENTUM, momenta(lander, swings))
    is_coupled = is_active(state, LEFT + SECOND) | is_active(state, RIGHT + SECOND)
    state[PASSES] = MANY_PASSES if is_coupled else FEW_PASSES


@jit
def _start_motor(state: Vector, leg: int, m: Mobility, speeds: Speeds) -> Speeds:
    driven = respond_at(m, leg, NOTHING, -outwards(leg), outwards(leg))
    store(state, leg, DRIVEN, driven)
    state[leg + MOTOR] = state[leg + WARM_MOTOR]
    return accumulate(speeds, driven, state[leg + MOTOR])


@jit
def _start(state: Vector) -> None:
    swings = load(state, HULL, SWINGS)
    m = mobility(swings, state[RIGHT + STOPPED], state[LEFT + STOPPED])
    speeds = _start_motor(state, LEFT, m, respond(m, load(state, HULL, MOMENTUM)))
    store(state, HULL, SPEEDS, _start_motor(state, RIGHT, m, speeds))
    store(state, HULL, MOBILITY, m)


@jit
def _start_contact(state: Vector, leg: int, at: int) -> None:
    body, m = load_body(state, leg), load(state, HULL, MOBILITY)
    # The ground has one pass more than the motors: it comes first and last.
    lag = (state[PASSES] + ONE) / ITERATIONS
    row = contact_row(load(state, at, CONTACT), body, leg, leg_arm(body, leg), m, lag)
    impulse = load(state, at, WARM_IMPULSE)
    store(state, at, ROW, row)
    store(state, at, IMPULSE, impulse)
    store(state, HULL, SPEEDS, apply_impulse(row, load(state, HULL, SPEEDS), impulse))


@jit
def _press_one(state: Vector, leg: int) -> None:
    row, old = load(state, leg + FIRST, ROW), load(state, leg + FIRST, IMPULSE)
    speeds, new = relax_one(row, leg, load(state, HULL, SPEEDS), old)
    store(state, HULL, SPEEDS, speeds)
    store(state, leg + FIRST, IMPULSE, new)
    state[leg + TWIST] = dot(row.own_lever, new - old)


@jit
def _press_two(state: Vector, leg: int) -> None:
    rows = load(state, leg + FIRST, ROW), load(state, leg + SECOND, ROW)
    old = load(state, leg + FIRST, IMPULSE), load(state, leg + SECOND, IMPULSE)
    speeds, new = relax_two(rows, leg, load(state, HULL, SPEEDS), old)
    store(state, HULL, SPEEDS, speeds)
    store(state, leg + FIRST, IMPULSE, new[0])
    store(state, leg + SECOND, IMPULSE, new[1])
    twist = dot(rows[0].own_lever, new[0] - old[0])
    state[leg + TWIST] = twist + dot(rows[1].own_lever, new[1] - old[1])


@jit
def _rate(speeds: Speeds, leg: int) -> Number:
    return outwards(leg) * (leg_spin(speeds, leg) - speeds.hull)


@jit
def _run_motor(state: Vector, leg: int, speeds: Speeds) -> Number:
    """Returns the impulse that it added."""
    rate, old = _rate(speeds, leg), state[leg + MOTOR]
    if state[leg + SPREAD] <= MIN_SPREAD:  # A leg that will leave the stop rests on it until then.
        rate = most(rate, ZERO)
    ground = load(state, leg + FIRST, IMPULSE) + load(state, leg + SECOND, IMPULSE)
    held = (state[leg + STOPPED] != ZERO) | (ground.real > ZERO)
    # It also cancels the spin that the ground has just given the leg.
    new = run_motor(
        old - outwards(leg) * state[leg + TWIST], rate, held, ITERATIONS / state[PASSES]
    )
    state[leg + MOTOR] = new
    return new - old


@jit
def _run_motors(state: Vector) -> None:
    speeds = load(state, HULL, SPEEDS)
    left, right = _run_motor(state, LEFT, speeds), _run_motor(state, RIGHT, speeds)
    speeds = accumulate(speeds, load(state, LEFT, DRIVEN), left)
    store(state, HULL, SPEEDS, accumulate(speeds, load(state, RIGHT, DRIVEN), right))


@jit
def _needs_many(state: Vector) -> Number:
    return state[PASSES] == MANY_PASSES


@jit
def _relax(episodes: Episodes) -> None:
    for turn in range(int(MANY_PASSES) + 1):
        if turn > FEW_PASSES:
            episodes = each(episodes, _needs_many)
            if not episodes:
                break
        if turn:
            each(episodes, _run_motors)
        for leg in LEGS:
            on_two = each(episodes, is_active, leg + SECOND)
            on_one = each(episodes, is_active, leg + FIRST) - on_two
            if on_one:
                each(on_one, _press_one, leg)
            if on_two:
                each(on_two, _press_two, leg)


@jit
def _turning(state: Vector, at: int) -> Number:
    """A contact's angular impulse about the hinge."""
    return dot(load(state, at, ROW).lever, load(state, at, IMPULSE))


@jit
def _conclude_leg(state: Vector, leg: int, speeds: Speeds, swing: Point) -> Number:
    spin, stopped = leg_spin(speeds, leg), state[leg + STOPPED] != ZERO
    store_body(state, leg, with_speed(load_body(state, leg), speeds.hinge, spin, swing))
    gain = leg_momentum(speeds.hinge, spin, swing) - leg_spin(load(state, HULL, MOMENTUM), leg)
    # Whatever the ground and the motor did not give the leg came from a stop.
    ground = _turning(state, leg + FIRST) + _turning(state, leg + SECOND)
    rest = outwards(leg) * (gain - ground) - state[leg + MOTOR]
    state[leg + STOP] = rest if stopped else ZERO
    guess = should_stop(state[leg + SPREAD], stopped, _rate(speeds, leg), rest)
    state[leg + STOPPED] = guess
    return guess != stopped


@jit
def _conclude(state: Vector) -> Number:
    """Give the bodies their speeds, and say whether a guess was wrong. It is then mended."""
    speeds, swings = load(state, HULL, SPEEDS), load(state, HULL, SWINGS)
    hull = with_speed(load_body(state, HULL), speeds.hinge, speeds.hull, swings.hull)
    store_body(state, HULL, hull)
    is_left_wrong = _conclude_leg(state, LEFT, speeds, swings.left)
    return is_left_wrong | _conclude_leg(state, RIGHT, speeds, swings.right)


@jit
def solve_velocities(episodes: Episodes) -> None:
    """Guess which legs press on a stop, and solve the rest."""
    every(episodes, _weigh)
    for leg in LEGS:
        every(episodes, _recall, leg)
    for _ in range(MAX_GUESSES):
        each(episodes, _start)
        for leg in LEGS:
            for contact in (leg + FIRST, leg + SECOND):
                touching = each(episodes, is_active, contact)
                if touching:
                    each(touching, _start_contact, leg, contact)
        _relax(episodes)
        episodes = each(episodes, _conclude)
        if not episodes:
            break
