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
from evosearch.dynamics.maths import HALF, ONE, TWO, ZERO, Number, clip, fma, jit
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

    active: bool
    normal: Point
    lever: Point  # the contact's speed for a unit spin of the leg about its hinge
    own_lever: Point  # and about its centre
    pushed: Speeds  # the response to a unit normal impulse
    dragged: Speeds  # and to a unit of friction
    per_push: Point  # the change in the contact's speed that a pass expects of each
    per_drag: Point
    lag: Number


Rows = tuple[Row, Row]


@jit
def _contact_speed(normal: Point, lever: Point, speeds: Speeds, leg: int) -> Point:
    of_hinge = complex(dot(normal, speeds.hinge), cross(normal, speeds.hinge))
    return along(of_hinge, lever, leg_spin(speeds, leg))


@jit
def _row(contact: Contact, body: Body, leg: int, arm: Point, m: Mobility, lag: Number) -> Row:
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
    return Row(contact.active, normal, lever, own_lever, pushed, dragged, per_push, per_drag, lag)


@jit
def foot_rows(foot: Foot, body: Body, leg: int, arm: Point, m: Mobility, lag: Number) -> Rows:
    """`arm` runs from the point that `m` moves to the leg's centre.

    A pass stands for `1 / lag` of Box2D's iterations. With no lag it solves a contact exactly.
    """
    return _row(foot[0], body, leg, arm, m, lag), _row(foot[1], body, leg, arm, m, lag)


@jit
def _apply(row: Row, speeds: Speeds, impulse: Point) -> Speeds:
    if not row.active:
        return speeds
    return accumulate(accumulate(speeds, row.dragged, impulse.imag), row.pushed, impulse.real)


@jit
def apply_impulses(rows: Rows, speeds: Speeds, impulses: Impulses) -> Speeds:
    return _apply(rows[1], _apply(rows[0], speeds, impulses[0]), impulses[1])


@jit
def _relax(row: Row, leg: int, speeds: Speeds, old: Point) -> tuple[Speeds, Point]:
    if not row.active:
        return speeds, NOTHING
    per_push, per_drag = row.per_push, row.per_drag
    speed = _contact_speed(row.normal, row.lever, speeds, leg)
    unloaded = along(along(speed, per_push, -old.real), per_drag, -old.imag)
    sinking = max(-unloaded.real, ZERO)
    drag = clip(
        cross(unloaded, per_push) * (ONE / cross(per_push, per_drag)),  # enough to stick
        sinking * (-FRICTION / max(per_push.real - FRICTION * per_drag.real, JAMMED)),
        sinking * (FRICTION / max(per_push.real + FRICTION * per_drag.real, JAMMED)),
    )
    new = complex(fma(-per_drag.real, drag, sinking) * (ONE / per_push.real), drag)
    return _apply(row, speeds, new - old), new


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
    response = apply_impulses(rows, Speeds(NOTHING, ZERO, ZERO, ZERO), (moved, -moved))
    resistance = max(_tilt(a, b, response, leg), ZERO) + a.lag * PER_LEG_MASS + JAMMED
    moved = scale(moved, clip(-_tilt(a, b, speeds, leg) / resistance, -old[0].real, old[1].real))
    return apply_impulses(rows, speeds, (moved, -moved)), (old[0] + moved, old[1] - moved)


@jit
def relax_foot(rows: Rows, leg: int, speeds: Speeds, old: Impulses) -> tuple[Speeds, Impulses]:
    """One pass over a foot's contacts."""
    if rows[1].active:
        speeds, old = _share(rows, leg, speeds, old)
    speeds, first = _relax(rows[0], leg, speeds, old[0])
    speeds, second = _relax(rows[1], leg, speeds, old[1])
    return speeds, (first, second)


@jit
def turning(rows: Rows, impulses: Impulses) -> Point:
    """The angular impulse about the hinge, and as the imaginary part about the leg's centre."""
    first = complex(dot(rows[0].lever, impulses[0]), dot(rows[0].own_lever, impulses[0]))
    second = complex(dot(rows[1].lever, impulses[1]), dot(rows[1].own_lever, impulses[1]))
    return (first if rows[0].active else NOTHING) + (second if rows[1].active else NOTHING)


@jit
def stop_loose_leg(body: Body, foot: Foot) -> Body:
    """Solve for one leg with no hinge, as Box2D does at the moment of an impact."""
    per_mass = complex(PER_LEG_MASS, ZERO), complex(ZERO, PER_LEG_MASS)
    m = Mobility(ZERO, ZERO, (ZERO, PER_LEG_INERTIA, ZERO), (NOTHING, NOTHING, NOTHING), per_mass)
    rows = foot_rows(foot, body, RIGHT, NOTHING, m, ZERO)
    speeds, impulses = Speeds(body.velocity, ZERO, body.spin, ZERO), (NOTHING, NOTHING)
    for _ in range(LOOSE_PASSES if foot[1].active else 1):
        speeds, impulses = relax_foot(rows, RIGHT, speeds, impulses)
    return Body(body.centre, body.angle, speeds.hinge, speeds.right)
