"""The speeds at the end of a step, given the hinges and the ground. Pairs are left, then right."""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import LEFT, RIGHT, Lander, hull_arm, leg_arm, outwards
from evosearch.dynamics.lunar_lander.collision import Foot
from evosearch.dynamics.lunar_lander.contacts import (
    Impulses,
    Rows,
    apply_impulses,
    foot_rows,
    relax_foot,
    turning,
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
    MIN_SPREAD,
    likely_stopped,
    run_motor,
    should_stop,
    spread,
)
from evosearch.dynamics.maths import ONE, ZERO, Number, jit
from evosearch.dynamics.rigid.body import Body
from evosearch.dynamics.rigid.plane import NOTHING, Point, perpendicular

ITERATIONS = np.float32(180)  # Box2D's, which the passes here share out
PASSES_PER_ROUND = np.float32(6)
MANY_ROUNDS = 3  # two contacts on one leg are tightly coupled, and need more than one
MAX_GUESSES = 3  # odd, so that a leg that keeps meeting its stop and leaving it ends there


class Load(NamedTuple):
    """The impulses on one leg."""

    ground: Impulses
    motor: Number
    stop: Number


class Limb(NamedTuple):
    """One leg, as the solver sees it."""

    leg: int
    rows: Rows
    driven: Speeds  # the response to a unit impulse from the motor
    spread: Number
    stopped: bool
    iterations: Number  # of the motor, in each pass


class Effort(NamedTuple):
    """The impulses on one leg so far."""

    ground: Impulses
    motor: Number
    twist: Number  # what the last pass over the ground added about the leg's centre


Solution = tuple[Speeds, Effort, Effort]


@jit
def _limb(
    hull: Body, body: Body, leg: int, foot: Foot, stopped: bool, m: Mobility, passes: Number
) -> Limb:
    # The ground has one pass more than the motors: it comes first and last.
    rows = foot_rows(foot, body, leg, leg_arm(body, leg), m, (passes + ONE) / ITERATIONS)
    driven = respond_at(m, leg, NOTHING, -outwards(leg), outwards(leg))
    return Limb(leg, rows, driven, spread(hull, body, leg), stopped, ITERATIONS / passes)


@jit
def _rate(speeds: Speeds, leg: int) -> Number:
    return outwards(leg) * (leg_spin(speeds, leg) - speeds.hull)


@jit
def _motor(limb: Limb, speeds: Speeds, effort: Effort) -> Number:
    rate = _rate(speeds, limb.leg)
    if limb.spread <= MIN_SPREAD:  # A leg that will leave the stop rests on it until then.
        rate = max(rate, ZERO)
    held = limb.stopped | (effort.ground[0].real + effort.ground[1].real > ZERO)
    # It also cancels the spin that the ground has just given the leg.
    return run_motor(effort.motor - outwards(limb.leg) * effort.twist, rate, held, limb.iterations)


@jit
def _press(limb: Limb, speeds: Speeds, old: Impulses, motor: Number) -> tuple[Speeds, Effort]:
    speeds, ground = relax_foot(limb.rows, limb.leg, speeds, old)
    twist = turning(limb.rows, (ground[0] - old[0], ground[1] - old[1])).imag
    return speeds, Effort(ground, motor, twist)


@jit
def _first_pass(left: Limb, right: Limb, speeds: Speeds, old: tuple[Load, Load]) -> Solution:
    """Start from the impulses of the step before."""
    speeds = accumulate(accumulate(speeds, left.driven, old[0].motor), right.driven, old[1].motor)
    speeds = apply_impulses(left.rows, speeds, old[0].ground)
    speeds = apply_impulses(right.rows, speeds, old[1].ground)
    speeds, on_left = _press(left, speeds, old[0].ground, old[0].motor)
    speeds, on_right = _press(right, speeds, old[1].ground, old[1].motor)
    return speeds, on_left, on_right


@jit
def _pass(left: Limb, right: Limb, old: Solution) -> Solution:
    speeds, on_left, on_right = old
    left_motor, right_motor = _motor(left, speeds, on_left), _motor(right, speeds, on_right)
    speeds = accumulate(speeds, left.driven, left_motor - on_left.motor)
    speeds = accumulate(speeds, right.driven, right_motor - on_right.motor)
    speeds, on_left = _press(left, speeds, on_left.ground, left_motor)
    speeds, on_right = _press(right, speeds, on_right.ground, right_motor)
    return speeds, on_left, on_right


@jit
def _conclude(
    limb: Limb, effort: Effort, speeds: Speeds, momentum: Speeds, swing: Point
) -> tuple[Load, bool]:
    """The leg's load, and whether it should have been stopped."""
    leg = limb.leg
    gain = leg_momentum(speeds.hinge, leg_spin(speeds, leg), swing) - leg_spin(momentum, leg)
    # Whatever the ground and the motor did not give the leg came from a stop.
    rest = outwards(leg) * (gain - turning(limb.rows, effort.ground).real) - effort.motor
    load = Load(effort.ground, effort.motor, rest if limb.stopped else ZERO)
    return load, should_stop(limb.spread, limb.stopped, _rate(speeds, leg), rest)


@jit
def solve_velocities(
    lander: Lander, feet: tuple[Foot, Foot], old: tuple[Load, Load], thorough: np.bool_
) -> tuple[Lander, tuple[Load, Load], bool]:
    """Guess which legs press on a stop, and solve the rest. If `thorough`, mend a wrong guess.

    Also says whether the last guess was right.
    """
    hull, right, left = lander
    swings = Swings(
        perpendicular(hull_arm(hull)),
        perpendicular(leg_arm(right, RIGHT)),
        perpendicular(leg_arm(left, LEFT)),
    )
    momentum = momenta(lander, swings)
    rounds = MANY_ROUNDS if feet[0][1].active | feet[1][1].active else 1
    passes = PASSES_PER_ROUND * np.float32(rounds)
    left_stopped = likely_stopped(spread(hull, left, LEFT), old[0].stop)
    right_stopped = likely_stopped(spread(hull, right, RIGHT), old[1].stop)
    guesses = 0
    while True:
        m = mobility(swings, right_stopped, left_stopped)
        left_limb = _limb(hull, left, LEFT, feet[0], left_stopped, m, passes)
        right_limb = _limb(hull, right, RIGHT, feet[1], right_stopped, m, passes)
        solution = _first_pass(left_limb, right_limb, respond(m, momentum), old)
        for _ in range(rounds):
            # Written out: a loop that LLVM does not unroll would take the step out of SIMD.
            solution = _pass(left_limb, right_limb, _pass(left_limb, right_limb, solution))
            solution = _pass(left_limb, right_limb, _pass(left_limb, right_limb, solution))
            solution = _pass(left_limb, right_limb, _pass(left_limb, right_limb, solution))
        speeds, on_left, on_right = solution
        left_load, left_stopped = _conclude(left_limb, on_left, speeds, momentum, swings.left)
        right_load, right_stopped = _conclude(right_limb, on_right, speeds, momentum, swings.right)
        is_right = (left_stopped == left_limb.stopped) & (right_stopped == right_limb.stopped)
        guesses += 1
        if not thorough or is_right or guesses == MAX_GUESSES:
            break

    lander = Lander(
        with_speed(hull, speeds.hinge, speeds.hull, swings.hull),
        with_speed(right, speeds.hinge, speeds.right, swings.right),
        with_speed(left, speeds.hinge, speeds.left, swings.left),
    )
    return lander, (left_load, right_load), is_right
