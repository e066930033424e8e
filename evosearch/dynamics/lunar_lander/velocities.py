"""The speeds at the end of a step, given the hinges and the ground."""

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
)
from evosearch.dynamics.lunar_lander.collision import Contact, Foot, locate
from evosearch.dynamics.lunar_lander.mechanism import (
    Mobility,
    Speeds,
    Swings,
    free_speeds,
    leg_momentum,
    mobility,
    momenta,
    respond,
    with_speed,
)
from evosearch.dynamics.lunar_lander.motors import Hinge, better_mode, drive, likely_mode
from evosearch.dynamics.lunar_lander.plane import Point, along, cross, dot, perpendicular
from evosearch.dynamics.maths import HALF, ONE, ZERO, Number, clip, fma, jit

FRICTION = np.float32(np.sqrt(0.1 * 0.2))
SETTLED = np.float32(1e-3)  # m/s: the solver stops when a pass changes no contact's speed more
MAX_ROUNDS = 12
MAX_DRIVE_CHANGES = 6
JAMMED = np.float32(1e-6)  # 1/kg: a floor for the response of a foot that friction wedges
NOTHING = np.complex64(0)

Impulses = tuple[Point, Point]
"""At each contact of a foot: the normal impulse, and the friction as its imaginary part."""


class Row(NamedTuple):
    """One contact as the solver sees it. Pairs of normal and tangent parts are complex numbers."""

    active: bool
    normal: Point
    lever: Point  # the contact's speed for a unit spin of the leg
    pushed: Speeds  # the response to a unit normal impulse
    dragged: Speeds  # and to a unit of friction
    per_push: Point  # the contact's own share of those responses
    per_drag: Point


@jit
def _spin(speeds: Speeds, leg: int) -> Number:
    return speeds.right if leg == RIGHT else speeds.left


@jit
def _contact_speed(normal: Point, lever: Point, speeds: Speeds, leg: int) -> Point:
    of_hinge = complex(dot(normal, speeds.hinge), cross(normal, speeds.hinge))
    return along(of_hinge, lever, _spin(speeds, leg))


@jit
def _row(contact: Contact, body: Body, leg: int, arm: Point, m: Mobility) -> Row:
    """`arm` runs from the point that `m` moves to the leg's centre."""
    normal, point, gap = locate(contact, body)
    midway = along(arm + point, normal, HALF * gap if contact.on_leg_face else -HALF * gap)
    lever = complex(cross(midway, normal), dot(midway, normal))
    right, left = (lever, NOTHING) if leg == RIGHT else (NOTHING, lever)
    pushed = respond(m, Speeds(normal, ZERO, right.real, left.real))
    dragged = respond(m, Speeds(perpendicular(normal), ZERO, right.imag, left.imag))
    per_push = _contact_speed(normal, lever, pushed, leg)
    per_drag = _contact_speed(normal, lever, dragged, leg)
    return Row(contact.active, normal, lever, pushed, dragged, per_push, per_drag)


@jit
def _apply(row: Row, speeds: Speeds, impulse: Point) -> Speeds:
    if not row.active:
        return speeds
    push, drag, pushed, dragged = impulse.real, impulse.imag, row.pushed, row.dragged
    return Speeds(
        along(along(speeds.hinge, dragged.hinge, drag), pushed.hinge, push),
        fma(pushed.hull, push, fma(dragged.hull, drag, speeds.hull)),
        fma(pushed.right, push, fma(dragged.right, drag, speeds.right)),
        fma(pushed.left, push, fma(dragged.left, drag, speeds.left)),
    )


@jit
def _relax(row: Row, leg: int, speeds: Speeds, old: Point) -> tuple[Speeds, Point, Number]:
    """Solve one contact exactly, with the others as they are. Also gives the size of the change."""
    if not row.active:
        return speeds, NOTHING, ZERO
    nn, nt, tt = row.per_push.real, row.per_push.imag, row.per_drag.imag
    speed = _contact_speed(row.normal, row.lever, speeds, leg)
    unloaded = along(along(speed, row.per_push, -old.real), row.per_drag, -old.imag)
    sinking = max(-unloaded.real, ZERO)
    to_stick = cross(unloaded, row.per_push) * (ONE / (nn * tt - nt * nt))
    drag = clip(
        to_stick,
        sinking * (-FRICTION / max(nn - FRICTION * nt, JAMMED)),
        sinking * (FRICTION / max(nn + FRICTION * nt, JAMMED)),
    )
    new = complex(fma(-nt, drag, sinking) * (ONE / nn), drag)
    change = new - old
    felt = along(along(NOTHING, row.per_push, change.real), row.per_drag, change.imag)
    return _apply(row, speeds, change), new, max(abs(felt.real), abs(felt.imag))


@jit
def _relax_foot(
    rows: tuple[Row, Row], leg: int, speeds: Speeds, old: Impulses
) -> tuple[Speeds, Impulses, Number]:
    speeds, first, first_change = _relax(rows[0], leg, speeds, old[0])
    speeds, second, second_change = _relax(rows[1], leg, speeds, old[1])
    return speeds, (first, second), max(first_change, second_change)


@jit
def _pass(
    left: tuple[Row, Row], right: tuple[Row, Row], speeds: Speeds, old: tuple[Impulses, Impulses]
) -> tuple[Speeds, tuple[Impulses, Impulses], Number]:
    speeds, on_left, left_change = _relax_foot(left, LEFT, speeds, old[0])
    speeds, on_right, right_change = _relax_foot(right, RIGHT, speeds, old[1])
    return speeds, (on_left, on_right), max(left_change, right_change)


@jit
def _rows(foot: Foot, body: Body, leg: int, arm: Point, m: Mobility) -> tuple[Row, Row]:
    return _row(foot[0], body, leg, arm, m), _row(foot[1], body, leg, arm, m)


@jit
def _torque(rows: tuple[Row, Row], impulses: Impulses) -> Number:
    first = dot(rows[0].lever, impulses[0]) if rows[0].active else ZERO
    return first + (dot(rows[1].lever, impulses[1]) if rows[1].active else ZERO)


@jit
def solve_velocities(
    lander: Lander,
    hinges: tuple[Hinge, Hinge],
    feet: tuple[Foot, Foot],
    impulses: tuple[Impulses, Impulses],
    thorough: bool,
) -> tuple[Lander, tuple[Impulses, Impulses], tuple[Number, Number], bool]:
    """Guess what the hinges do, solve the contacts, and guess again if the guess was wrong.

    Pairs are left, then right. Also says whether the result is a solution.
    """
    hull, right, left = lander
    right_arm, left_arm = leg_arm(right, RIGHT), leg_arm(left, LEFT)
    swings = Swings(
        perpendicular(hull_arm(hull)), perpendicular(right_arm), perpendicular(left_arm)
    )
    momentum = momenta(lander, swings)
    modes = likely_mode(hinges[0]), likely_mode(hinges[1])
    guesses = 0
    while True:
        left_drive, right_drive = drive(hinges[0], modes[0]), drive(hinges[1], modes[1])
        m = mobility(swings, right_drive, left_drive)
        speeds = free_speeds(m, swings, momentum, right_drive, left_drive)
        left_rows = _rows(feet[0], left, LEFT, left_arm, m)
        right_rows = _rows(feet[1], right, RIGHT, right_arm, m)
        speeds = _apply(left_rows[1], _apply(left_rows[0], speeds, impulses[0][0]), impulses[0][1])
        speeds = _apply(
            right_rows[1], _apply(right_rows[0], speeds, impulses[1][0]), impulses[1][1]
        )
        rounds = 0
        while True:
            speeds, impulses, change = _pass(left_rows, right_rows, speeds, impulses)
            speeds, impulses, change = _pass(left_rows, right_rows, speeds, impulses)
            speeds, impulses, change = _pass(left_rows, right_rows, speeds, impulses)
            speeds, impulses, change = _pass(left_rows, right_rows, speeds, impulses)
            speeds, impulses, change = _pass(left_rows, right_rows, speeds, impulses)
            speeds, impulses, change = _pass(left_rows, right_rows, speeds, impulses)
            rounds += 1
            if not thorough or change < SETTLED or rounds == MAX_ROUNDS:
                break

        # Whatever the ground did not give a leg came from its hinge.
        right_gain = leg_momentum(speeds.hinge, speeds.right, swings.right) - momentum.right
        left_gain = leg_momentum(speeds.hinge, speeds.left, swings.left) - momentum.left
        right_impulse = right_gain - _torque(right_rows, impulses[1])
        left_impulse = _torque(left_rows, impulses[0]) - left_gain
        guessed = modes
        modes = (
            better_mode(hinges[0], modes[0], speeds.hull - speeds.left, left_impulse),
            better_mode(hinges[1], modes[1], speeds.right - speeds.hull, right_impulse),
        )
        guesses += 1
        if not thorough or modes == guessed or guesses == MAX_DRIVE_CHANGES:
            break

    lander = Lander(
        with_speed(hull, speeds.hinge, speeds.hull, swings.hull),
        with_speed(right, speeds.hinge, speeds.right, swings.right),
        with_speed(left, speeds.hinge, speeds.left, swings.left),
    )
    return lander, impulses, (left_impulse, right_impulse), (modes == guessed) & (change < SETTLED)


@jit
def stop_loose_leg(body: Body, foot: Foot) -> Body:
    """The same solve for one leg with no hinge, as Box2D does it at the moment of an impact."""
    per_mass = complex(PER_LEG_MASS, ZERO), complex(ZERO, PER_LEG_MASS)
    m = Mobility(ZERO, ZERO, (ZERO, PER_LEG_INERTIA, ZERO), (NOTHING, NOTHING, NOTHING), per_mass)
    rows = _rows(foot, body, RIGHT, NOTHING, m)
    speeds, impulses = Speeds(body.velocity, ZERO, body.spin, ZERO), (NOTHING, NOTHING)
    for _ in range(6 * MAX_ROUNDS):
        speeds, impulses, change = _relax_foot(rows, RIGHT, speeds, impulses)
        if change < SETTLED:
            break
    return Body(body.centre, body.angle, speeds.hinge, speeds.right)
