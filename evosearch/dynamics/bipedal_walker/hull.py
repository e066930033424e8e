"""What the hull knows of the ground: the lidar's ranges, and whether it has crashed."""

import numpy as np

from evosearch.dynamics.bipedal_walker.bodies import HULL_CENTRE, HULL_CORNERS
from evosearch.dynamics.bipedal_walker.counts import exceeds, most_of
from evosearch.dynamics.bipedal_walker.layout import (
    AHEAD,
    CRASHED,
    CREST,
    HULL,
    HULL_GAP,
    LIDAR,
    NEAR_BOX_COUNT,
    ORIGIN,
)
from evosearch.dynamics.bipedal_walker.shapes import (
    FAR,
    Rectangle,
    box_between,
    edge_between,
    reach,
)
from evosearch.dynamics.bipedal_walker.terrain import HULL_REACH, near_box, near_vertex
from evosearch.dynamics.maths import ONE, ZERO, Number, jit, least, most
from evosearch.dynamics.rigid.body import ANGLE, PIXEL, X, Y, load_body, load_point, store_point
from evosearch.dynamics.rigid.contact import IMPACT_GAP, TOUCHING
from evosearch.dynamics.rigid.plane import Point, cross, dot, perpendicular, product, rotation
from evosearch.dynamics.task import Vector
from evosearch.jit.lockstep import Episodes, each, every

RANGE = 160 * PIXEL  # m
RAYS = tuple((-1j * RANGE * np.exp(0.15j * np.arange(10))).astype(np.complex64))
"""From straight down to almost straight ahead."""
CORNERS = tuple(HULL_CORNERS.astype(np.complex64))
_SIDES = np.roll(HULL_CORNERS, -1) - HULL_CORNERS
NORMALS = tuple((-1j * _SIDES / abs(_SIDES)).astype(np.complex64))
# For a ray that has no width, any very large number serves.
PER_RAY = tuple(np.complex64(1 / max(ray.real, 1e-9) + 1j / ray.imag) for ray in map(complex, RAYS))


@jit
def _clear_lidar(state: Vector) -> None:
    hull = load_body(state, HULL)
    store_point(state, ORIGIN, hull.centre - product(rotation(hull.angle), HULL_CENTRE))
    for ray in range(len(RAYS)):
        state[LIDAR + ray] = ONE


@jit
def _scan_edge(state: Vector, ahead: int) -> None:
    eye = load_point(state, ORIGIN)
    start, end = near_vertex(state, ahead) - eye, near_vertex(state, ahead + 1) - eye
    area = cross(start, end - start)
    for ray in range(len(RAYS)):
        start_side, end_side = cross(RAYS[ray], start), cross(RAYS[ray], end)
        share, nearest = area / (end_side - start_side), state[LIDAR + ray]
        hits = (start_side * end_side <= ZERO) & (share >= ZERO) & (share < nearest)
        state[LIDAR + ray] = share if hits else nearest


@jit
def _scan_box(state: Vector, box: int) -> None:
    eye, corners = load_point(state, ORIGIN), near_box(state, box)
    low, high = corners[0] - eye, corners[1] - eye
    for ray in range(len(RAYS)):
        per_x, per_y, nearest = PER_RAY[ray].real, PER_RAY[ray].imag, state[LIDAR + ray]
        enters = most(low.real * per_x, high.imag * per_y)
        leaves = least(high.real * per_x, low.imag * per_y)
        hits = (enters > ZERO) & (enters <= leaves) & (enters < nearest)
        state[LIDAR + ray] = enters if hits else nearest


@jit
def scan(episodes: Episodes) -> None:
    every(episodes, _clear_lidar)
    for ahead in range(-1, AHEAD):
        every(episodes, _scan_edge, ahead)
    for box in range(most_of(episodes, NEAR_BOX_COUNT)):
        each(each(episodes, exceeds, NEAR_BOX_COUNT, box), _scan_box, box)


@jit
def _lowest(direction: Point) -> Number:
    """Of the hull's corners, along a direction in its frame."""
    lowest = FAR
    for corner in range(len(CORNERS)):
        lowest = least(lowest, dot(direction, CORNERS[corner]))
    return lowest


@jit
def _is_low(state: Vector) -> Number:
    # A touch is noticed when the next step starts, but an impact at once.
    state[CRASHED], state[HULL_GAP] = state[HULL_GAP] <= TOUCHING, FAR
    lowest = _lowest(perpendicular(rotation(-state[HULL + ANGLE])))
    return state[HULL + Y] + lowest - state[CREST] <= TOUCHING


@jit
def _measure_gap(state: Vector, index: int, is_box: bool) -> None:
    """The widest gap along any face's normal, to an edge or a box of the window."""
    if is_box:
        low, high = near_box(state, index)
        piece = box_between(low, high)
    else:
        piece = edge_between(near_vertex(state, index), near_vertex(state, index + 1))
    back = rotation(-state[HULL + ANGLE])
    centre = product(back, piece.centre - load_point(state, HULL + X))
    piece = Rectangle(centre, product(back, piece.axis), piece.half)
    up = perpendicular(piece.axis)
    up = -up if dot(up, centre) > ZERO else up
    side = -piece.axis if dot(piece.axis, centre) > ZERO else piece.axis
    gap = _lowest(up) - dot(up, centre) - piece.half.imag
    gap = most(gap, _lowest(side) - dot(side, centre) - piece.half.real)
    for face in range(len(NORMALS)):
        normal = NORMALS[face]
        gap = most(gap, dot(normal, centre - CORNERS[face]) - reach(piece, normal))
    state[HULL_GAP] = least(state[HULL_GAP], gap)
    state[CRASHED] = ONE if gap < IMPACT_GAP else state[CRASHED]


@jit
def notice_crashes(episodes: Episodes) -> None:
    low = every(episodes, _is_low)
    if low:
        for ahead in range(-HULL_REACH, HULL_REACH + 1):
            each(low, _measure_gap, ahead, np.False_)
        for box in range(most_of(low, NEAR_BOX_COUNT)):
            each(each(low, exceeds, NEAR_BOX_COUNT, box), _measure_gap, box, np.True_)
