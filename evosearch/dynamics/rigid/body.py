"""A body's motion, and its place in a state. Units are metres, kilograms, seconds and radians."""

from typing import NamedTuple

import numpy as np

from evosearch.dynamics.maths import Number, fma, jit
from evosearch.dynamics.rigid.plane import Point, along
from evosearch.dynamics.task import Vector

PIXEL = 1 / 30  # m: Gymnasium gives its dimensions in pixels
TIME_STEP = np.float32(1 / 50)  # s
X, Y, ANGLE, VELOCITY, SPIN, BODY_SIZE = 0, 1, 2, 3, 5, 6


class Body(NamedTuple):
    centre: Point
    angle: Number
    velocity: Point
    spin: Number


class Response(NamedTuple):
    """How far a unit impulse moves a body."""

    per_mass: Number
    per_inertia: Number


@jit
def displace(body: Body, direction: Point, distance: Number, turn: Number) -> Body:
    return Body(
        along(body.centre, direction, distance), body.angle + turn, body.velocity, body.spin
    )


@jit
def coast(body: Body, seconds: Number) -> Body:
    centre = along(body.centre, body.velocity, seconds)
    return Body(centre, fma(body.spin, seconds, body.angle), body.velocity, body.spin)


@jit
def between(start: Body, end: Body, share: Number) -> Body:
    centre = along(start.centre, end.centre - start.centre, share)
    return Body(centre, start.angle + (end.angle - start.angle) * share, end.velocity, end.spin)


@jit
def load_point(state: Vector, at: int) -> Point:
    return complex(state[at], state[at + 1])


@jit
def store_point(state: Vector, at: int, point: Point) -> None:
    state[at], state[at + 1] = point.real, point.imag


@jit
def load_body(state: Vector, at: int) -> Body:
    centre, velocity = load_point(state, at + X), load_point(state, at + VELOCITY)
    return Body(centre, state[at + ANGLE], velocity, state[at + SPIN])


@jit
def store_pose(state: Vector, at: int, body: Body) -> None:
    store_point(state, at + X, body.centre)
    state[at + ANGLE] = body.angle


@jit
def store_body(state: Vector, at: int, body: Body) -> None:
    store_pose(state, at, body)
    store_point(state, at + VELOCITY, body.velocity)
    state[at + SPIN] = body.spin
