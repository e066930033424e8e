"""Where everything is in the state.

A leg here is one thigh or one shin. Its record also holds the joint at its top.
"""

from typing import Any

import numpy as np

from evosearch.dynamics.rigid.body import BODY_SIZE

VERTICES, MAX_BOXES = 200, 48  # of the terrain
BEHIND, AHEAD, MAX_NEAR_BOXES = 7, 13, 8  # what the window holds, around the hull's vertex
MAX_PAIRS, MAX_MANIFOLDS = 8, 4  # of one leg


class _Record:
    """Calling it adds a field of that size, and gives the field's place.

    Places are NumPy integers, because Numba compiles a function again for each Python integer.
    """

    def __init__(self, size: int = 0) -> None:
        self.size: Any = np.int64(size)

    def __call__(self, size: int = 1) -> Any:
        self.size += size
        return self.size - size


_bounds = _Record()
LOW, HIGH = _bounds(2), _bounds(2)  # the lower left corner, and the upper right
BOUNDS_SIZE = _bounds.size

_pair = _Record()  # a piece of ground that a leg is near
PIECE, TOUCHED = _pair(), _pair()
CENTRE, AXIS, HALF_SIZE = _pair(2), _pair(2), _pair(2)
PAIR_SIZE = _pair.size

_point = _Record()  # of a manifold
POINT, FEATURE = _point(2), _point()
RELIEF = _point()  # the load that a unit impulse at the other point takes off this one
IMPULSE, LEVER, MASS = _point(2), _point(2), _point(2)  # each a normal and a tangent part
MEMORY_SIZE = 3  # what is remembered of a point: its feature and its impulse

_manifold = _Record()  # where a leg touches one piece of ground
POINT_COUNT, ON_LEG_FACE, NORMAL, OFFSET = _manifold(), _manifold(), _manifold(2), _manifold()
DIRECTION = _manifold(2)  # the normal in the world's frame
GAIN = _manifold()  # of solving for two points together, and zero for one point
FIRST, SECOND = _manifold(_point.size), _manifold(_point.size)
MANIFOLD_SIZE = _manifold.size

_leg = _Record(BODY_SIZE)
MOTOR_SPEED, MAX_MOTOR_IMPULSE = _leg(), _leg()
MOTOR_IMPULSE, HINGE_IMPULSE, STOP_IMPULSE = _leg(), _leg(2), _leg()
STOP_SIDE = _leg()  # 1 at the joint's lower limit, -1 at its upper, and otherwise 0
STOP_MASS, STOP_COUPLING, HINGE_MASS = _leg(), _leg(2), _leg(3)
PARENT_ARM, ARM = _leg(2), _leg(2)
ON_GROUND = _leg()  # the observed flag
SWEEP, SWEEP_TURN = _leg(BODY_SIZE), _leg(2)  # its body and rotation as its present move began
TURN = _leg(2)  # its rotation now
WATCHED = _leg(BOUNDS_SIZE)  # the bounds within which its pairs are known
PAIR_COUNT, MANIFOLD_COUNT = _leg(), _leg()
MANIFOLDS, PAIRS = _leg(MAX_MANIFOLDS * MANIFOLD_SIZE), _leg(MAX_PAIRS * PAIR_SIZE)
MEMORIES = _leg(2 * MAX_MANIFOLDS * MEMORY_SIZE)
LEG_SIZE = _leg.size

_state = _Record()
HULL = _state(BODY_SIZE)
THIGH_1, SHIN_1, THIGH_2, SHIN_2 = LEGS = tuple(_state(LEG_SIZE) for _ in range(4))
CRASHED = _state()
HULL_GAP = _state()  # m from the hull to the ground after the last step
ORIGIN = _state(2)  # what Gymnasium calls the hull's position
POTENTIAL, EFFORT = _state(), _state()  # the shaping term before this step, and its action's size
LIDAR = _state(10)
WORST_GAP = _state()  # m, in the present pass of position correction
# The search for an impact.
SECONDS_LEFT, IMPACT, IMPACT_PAIR, SAFE = _state(), _state(), _state(), _state()
EARLY, EARLY_GAP, LATE, LATE_GAP, ROOT = (_state() for _ in range(5))
PROBE = _state(MANIFOLD_SIZE)
# The terrain near the hull, at places that are the same in every lane.
HULL_VERTEX = _state()
CREST, LEG_CREST = _state(), _state()  # the highest ground that the hull, or a leg, could touch
NEAR_HEIGHTS = _state(BEHIND + 1 + AHEAD)
NEAR_BOX_COUNT, FIRST_NEAR_BOX = _state(), _state()
NEAR_BOXES = _state(MAX_NEAR_BOXES * BOUNDS_SIZE)
# All of the terrain.
HEIGHTS, BOX_COUNT, BOXES = _state(VERTICES), _state(), _state(MAX_BOXES * BOUNDS_SIZE)
STATE_SIZE = _state.size

BODIES = HULL, *LEGS
JOINTS = SHIN_2, THIGH_2, THIGH_1, SHIN_1
"""In the order in which Box2D solves them."""
