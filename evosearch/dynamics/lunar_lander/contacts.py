"""Impulses from the ground.

Box2D's 180 iterations each push on the light leg alone, so the impulse creeps towards its
solution and after a hard landing is still well short. A pass here stands for many of those
iterations: it solves one contact implicitly, against the response of the whole mechanism.

A pair of normal and tangent parts is held as a complex number.
"""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import PER_LEG_INERTIA, PER_LEG_MASS, RIGHT
from evosearch.dynamics.lunar_lander.collision import Foot
from evosearch.dynamics.lunar_lander.mechanism import (
    Mobility,
    Speeds,
    accumulate,
    leg_spin,
    respond_at,
)
from evosearch.dynamics.maths import HALF, ONE, TWO, ZERO, Number, clip, fma, jit, most
from evosearch.dynamics.rigid.body import Body
from evosearch.dynamics.rigid.contact import Contact, locate
from evosearch.dynamics.rigid.plane import NOTHING, Point, along, cross, dot, perpendicular, scale

FRICTION = np.float32(np.sqrt(0.1 * 0.2))
JAMMED = np.float32(1e-6)  # 1/kg: a floor for the response of a foot that friction wedges
LOOSE_PASSES = 12
THREE = np.float32(3)

Impulses = tuple[Point, Point]
"""At each contact of a foot."""


class Row(NamedTuple):
    """One contact, as the solver sees it."""

    normal: Point
    lever: Point  # the contact's speed for a unit spin of the leg about its hinge
    own_lever: Point  # and about its centre
    pushed: Speeds  # the response to a unit normal impulse
    dragged: Speeds  # and to a unit of friction
    per_push: Point  # the change in the contact's speed that a pass expects of each
    per_drag: Point
    lag: Number
    # Quotients that every pass needs.
    per_speed: Number
    per_determinant: Number
    least_drag: Number  # for a unit of sinking speed
    most_drag: Number


Rows = tuple[Row, Row]


@jit
def _contact_speed(normal: Point, lever: Point, speeds: Speeds, leg: int) -> Point:
    of_hinge = complex(dot(normal, speeds.hinge), cross(normal, speeds.hinge))
    return along(of_hinge, lever, leg_spin(speeds, leg))


@jit
def contact_row(
    contact: Contact, body: Body, leg: int, arm: Point, m: Mobility, lag: Number
) -> Row:
    """`arm` runs from the point that `m` moves to the leg's centre.

    A pass stands for `1 / lag` of Box2D's iterations. With no lag it solves a contact exactly.
    """
    normal, point, gap = locate(contact, body)
    point = along(point, normal, HALF * gap if contact.on_leg_face else -HALF * gap)
    own_lever = complex(cross(point, normal), dot(point, normal))
    lever = own_lever + complex(cross(arm, normal), dot(arm, normal))
    pushed = respond_at(m, leg, normal, ZERO, lever.real)
    dragged = respond_at(m, leg, perpendicular(normal), ZERO, lever.imag)
    per_push = _contact_speed(normal, lever, pushed, leg)
    per_drag = _contact_speed(normal, lever, dragged, leg)

    # What Box2D expects of the leg alone. It solves friction first, so this is triangular.
    spun = scale(own_lever, lag * PER_LEG_INERTIA)
    alone_push = complex(fma(spun.real, own_lever.real, lag * PER_LEG_MASS), ZERO)
    alone_drag = along(complex(ZERO, lag * PER_LEG_MASS), own_lever, spun.imag)
    # This weight, from 1/2 to 1, makes a pass follow the exponential that the iterations trace.
    k, g = per_push.real, alone_push.real
    weight = ONE - g * fma(THREE, g, k) / fma(THREE * g, fma(TWO, g, k), k * k)
    per_push, per_drag = along(alone_push, per_push, weight), along(alone_drag, per_drag, weight)
    return Row(
        normal,
        lever,
        own_lever,
        pushed,
        dragged,
        per_push,
        per_drag,
        lag,
        ONE / per_push.real,
        ONE / cross(per_push, per_drag),
        -FRICTION / max(per_push.real - FRICTION * per_drag.real, JAMMED),
        FRICTION / max(per_push.real + FRICTION * per_drag.real, JAMMED),
    )


@jit
def apply_impulse(row: Row, speeds: Speeds, impulse: Point) -> Speeds:
    return accumulate(accumulate(speeds, row.dragged, impulse.imag), row.pushed, impulse.real)


@jit
def _shift(rows: Rows, speeds: Speeds, impulse: Point) -> Speeds:
    return apply_impulse(rows[1], apply_impulse(rows[0], speeds, impulse), -impulse)


@jit
def relax_one(row: Row, leg: int, speeds: Speeds, old: Point) -> tuple[Speeds, Point]:
    """One pass over a contact."""
    per_push, per_drag = row.per_push, row.per_drag
    speed = _contact_speed(row.normal, row.lever, speeds, leg)
    unloaded = along(along(speed, per_push, -old.real), per_drag, -old.imag)
    sinking = most(-unloaded.real, ZERO)
    to_stick = cross(unloaded, per_push) * row.per_determinant
    drag = clip(to_stick, sinking * row.least_drag, sinking * row.most_drag)
    new = complex(fma(-per_drag.real, drag, sinking) * row.per_speed, drag)
    return apply_impulse(row, speeds, new - old), new


@jit
def _tilt(a: Row, b: Row, speeds: Speeds, leg: int) -> Number:
    """How much faster one contact is opening than the other."""
    return _contact_speed(a.normal - b.normal, a.lever - b.lever, speeds, leg).real


@jit
def _share(rows: Rows, leg: int, speeds: Speeds, old: Impulses) -> tuple[Speeds, Impulses]:
    """Move load between two contacts. Taking them in turn does it slowly, as they are so alike."""
    a, b = rows
    # The load takes its friction along.
    load = old[0] + old[1]
    moved = complex(ONE, load.imag / load.real if load.real > ZERO else ZERO)
    response = _shift(rows, Speeds(NOTHING, ZERO, ZERO, ZERO), moved)
    resistance = max(_tilt(a, b, response, leg), ZERO) + a.lag * PER_LEG_MASS + JAMMED
    moved = scale(moved, clip(-_tilt(a, b, speeds, leg) / resistance, -old[0].real, old[1].real))
    return _shift(rows, speeds, moved), (old[0] + moved, old[1] - moved)


@jit
def relax_two(rows: Rows, leg: int, speeds: Speeds, old: Impulses) -> tuple[Speeds, Impulses]:
    """One pass over a foot that has two contacts."""
    speeds, old = _share(rows, leg, speeds, old)
    speeds, first = relax_one(rows[0], leg, speeds, old[0])
    speeds, second = relax_one(rows[1], leg, speeds, old[1])
    return speeds, (first, second)


@jit
def stop_loose_leg(body: Body, foot: Foot) -> Body:
    """Solve for one leg with no hinge, as Box2D does at the moment of an impact."""
    per_mass = complex(PER_LEG_MASS, ZERO), complex(ZERO, PER_LEG_MASS)
    m = Mobility(ZERO, ZERO, (ZERO, PER_LEG_INERTIA, ZERO), (NOTHING, NOTHING, NOTHING), per_mass)
    first = contact_row(foot[0], body, RIGHT, NOTHING, m, ZERO)
    speeds, impulses = Speeds(body.velocity, ZERO, body.spin, ZERO), (NOTHING, NOTHING)
    if foot[1].active:
        rows = first, contact_row(foot[1], body, RIGHT, NOTHING, m, ZERO)
        for _ in range(LOOSE_PASSES):
            speeds, impulses = relax_two(rows, RIGHT, speeds, impulses)
    else:
        speeds = relax_one(first, RIGHT, speeds, NOTHING)[0]
    return Body(body.centre, body.angle, speeds.hinge, speeds.right)
