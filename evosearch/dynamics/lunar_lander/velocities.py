"""The speeds at the end of a step, given the hinges and the ground. Pairs are left, then right."""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import (
    LEFT,
    PER_LEG_INERTIA,
    PER_LEG_MASS,
    RIGHT,
    Body,
    Lander,
    hull_arm,
    leg_arm,
    outwards,
)
from evosearch.dynamics.lunar_lander.collision import Foot
from evosearch.dynamics.lunar_lander.contacts import (
    NOTHING,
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
from evosearch.dynamics.lunar_lander.motors import likely_stopped, run_motor, should_stop, spread
from evosearch.dynamics.lunar_lander.plane import Point, perpendicular
from evosearch.dynamics.maths import ONE, ZERO, Number, jit

ROUND_ITERATIONS = np.float32(180 / 6)  # of Box2D's in each pass, if there is one round of six
MANY_ROUNDS = 3  # two contacts on one leg are tightly coupled, and need more passes
MAX_GUESSES = 3  # odd, so that a leg that keeps meeting its stop and leaving it ends there
LOOSE_PASSES = 12


class Load(NamedTuple):
    """The impulses on one leg."""

    ground: Impulses
    motor: Number
    stop: Number


class Limb(NamedTuple):
    """One leg, as the solver sees it."""

    rows: Rows
    driven: Speeds  # the response to a unit impulse from the motor
    stopped: bool
    iterations: Number


class Progress(NamedTuple):
    ground: Impulses
    motor: Number
    twist: Number  # what the last pass over the ground added about the leg's centre


@jit
def _limb(body: Body, leg: int, foot: Foot, stopped: bool, m: Mobility, iterations: Number) -> Limb:
    rows = foot_rows(foot, body, leg, leg_arm(body, leg), m, ONE / iterations)
    driven = respond_at(m, leg, NOTHING, -outwards(leg), outwards(leg))
    return Limb(rows, driven, stopped, iterations)


@jit
def _warm_start(limb: Limb, speeds: Speeds, load: Load) -> tuple[Speeds, Progress]:
    speeds = accumulate(apply_impulses(limb.rows, speeds, load.ground), limb.driven, load.motor)
    return speeds, Progress(load.ground, load.motor, ZERO)


@jit
def _rate(speeds: Speeds, leg: int) -> Number:
    return outwards(leg) * (leg_spin(speeds, leg) - speeds.hull)


@jit
def _relax(limb: Limb, leg: int, speeds: Speeds, old: Progress) -> tuple[Speeds, Progress]:
    held = limb.stopped | (old.ground[0].real + old.ground[1].real > ZERO)
    # The motor comes next after the ground, and cancels the spin that it gave the leg.
    motor = run_motor(
        old.motor - outwards(leg) * old.twist, _rate(speeds, leg), held, limb.iterations
    )
    speeds = accumulate(speeds, limb.driven, motor - old.motor)
    speeds, ground = relax_foot(limb.rows, leg, speeds, old.ground)
    twist = (turning(limb.rows, ground) - turning(limb.rows, old.ground)).imag
    return speeds, Progress(ground, motor, twist)


@jit
def _pass(
    left: Limb, right: Limb, old: tuple[Speeds, Progress, Progress]
) -> tuple[Speeds, Progress, Progress]:
    speeds, on_left = _relax(left, LEFT, old[0], old[1])
    speeds, on_right = _relax(right, RIGHT, speeds, old[2])
    return speeds, on_left, on_right


@jit
def _load(
    limb: Limb, leg: int, done: Progress, speeds: Speeds, momentum: Speeds, swing: Point
) -> Load:
    """Whatever the ground and the motor did not give the leg came from a stop."""
    gain = leg_momentum(speeds.hinge, leg_spin(speeds, leg), swing) - leg_spin(momentum, leg)
    from_hinge = outwards(leg) * (gain - turning(limb.rows, done.ground).real)
    return Load(done.ground, done.motor, from_hinge - done.motor if limb.stopped else ZERO)


@jit
def solve_velocities(
    lander: Lander, feet: tuple[Foot, Foot], old: tuple[Load, Load], thorough: bool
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
    iterations = ROUND_ITERATIONS / np.float32(rounds)
    left_spread, right_spread = spread(hull, left, LEFT), spread(hull, right, RIGHT)
    stopped = likely_stopped(left_spread, old[0].stop), likely_stopped(right_spread, old[1].stop)
    guesses = 0
    while True:
        m = mobility(swings, stopped[1], stopped[0])
        left_limb = _limb(left, LEFT, feet[0], stopped[0], m, iterations)
        right_limb = _limb(right, RIGHT, feet[1], stopped[1], m, iterations)
        speeds, on_left = _warm_start(left_limb, respond(m, momentum), old[0])
        speeds, on_right = _warm_start(right_limb, speeds, old[1])
        solution = speeds, on_left, on_right
        for _ in range(rounds):
            # Written out: a loop that LLVM does not unroll would take the step out of SIMD.
            solution = _pass(left_limb, right_limb, solution)
            solution = _pass(left_limb, right_limb, solution)
            solution = _pass(left_limb, right_limb, solution)
            solution = _pass(left_limb, right_limb, solution)
            solution = _pass(left_limb, right_limb, solution)
            solution = _pass(left_limb, right_limb, solution)
        speeds, on_left, on_right = solution
        loads = (
            _load(left_limb, LEFT, on_left, speeds, momentum, swings.left),
            _load(right_limb, RIGHT, on_right, speeds, momentum, swings.right),
        )
        better = (
            should_stop(left_spread, stopped[0], _rate(speeds, LEFT), loads[0].stop),
            should_stop(right_spread, stopped[1], _rate(speeds, RIGHT), loads[1].stop),
        )
        is_right = (better[0] == stopped[0]) & (better[1] == stopped[1])
        stopped, guesses = better, guesses + 1
        if not thorough or is_right or guesses == MAX_GUESSES:
            break

    lander = Lander(
        with_speed(hull, speeds.hinge, speeds.hull, swings.hull),
        with_speed(right, speeds.hinge, speeds.right, swings.right),
        with_speed(left, speeds.hinge, speeds.left, swings.left),
    )
    return lander, loads, is_right


@jit
def stop_loose_leg(body: Body, foot: Foot) -> Body:
    """The same solve for one leg with no hinge, as Box2D does it at the moment of an impact."""
    per_mass = complex(PER_LEG_MASS, ZERO), complex(ZERO, PER_LEG_MASS)
    m = Mobility(ZERO, ZERO, (ZERO, PER_LEG_INERTIA, ZERO), (NOTHING, NOTHING, NOTHING), per_mass)
    rows = foot_rows(foot, body, RIGHT, NOTHING, m, ZERO)
    speeds, impulses = Speeds(body.velocity, ZERO, body.spin, ZERO), (NOTHING, NOTHING)
    for _ in range(LOOSE_PASSES if foot[1].active else 1):
        speeds, impulses = relax_foot(rows, RIGHT, speeds, impulses)
    return Body(body.centre, body.angle, speeds.hinge, speeds.right)
