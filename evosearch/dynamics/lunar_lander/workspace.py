"""What the stages of a step hand on to each other, and where it lies in the state."""

import numpy as np

from evosearch.dynamics.lunar_lander.bodies import HULL_WORK, LEG_SIZE, LEG_WORK, RIGHT
from evosearch.dynamics.lunar_lander.collision import APART
from evosearch.dynamics.lunar_lander.contacts import Row
from evosearch.dynamics.lunar_lander.mechanism import Mobility, Speeds, Swings
from evosearch.dynamics.lunar_lander.terrain import Segment
from evosearch.dynamics.maths import ZERO, Number, jit
from evosearch.dynamics.rigid.body import Body
from evosearch.dynamics.rigid.plane import NOTHING
from evosearch.dynamics.task import Vector
from evosearch.jit.records import Layout

_AT_REST = Speeds(NOTHING, ZERO, ZERO, ZERO)

# From HULL, for the whole lander.
_lander = Layout(HULL_WORK, int(RIGHT))
SWINGS = _lander.slot(Swings(NOTHING, NOTHING, NOTHING))
MOMENTUM, SPEEDS = _lander.slot(_AT_REST), _lander.slot(_AT_REST)
MOBILITY = _lander.slot(Mobility(ZERO, ZERO, (ZERO,) * 3, (NOTHING,) * 3, (NOTHING,) * 2))
PASSES = _lander.number()  # of the velocity solver

# From a leg.
_CONTACT_SIZE = 37
FIRST, SECOND = LEG_SIZE - _CONTACT_SIZE * np.array([2, 1])  # where its contacts start
_leg = Layout(LEG_WORK, int(FIRST))
START = _leg.slot(Body(NOTHING, ZERO, NOTHING, ZERO))  # the leg before the step
_SEGMENT = Segment(NOTHING, NOTHING, NOTHING, np.int32(0))
GROUND = _leg.slot((_SEGMENT, _SEGMENT))
NEXT_SEGMENT = _leg.slot(_SEGMENT)  # to look for contacts on: choosing it later would be slow
GAPS = _leg.slot((ZERO, ZERO))  # from START to each segment of GROUND
TOUCHED = _leg.number()  # the bits of the segments that START touches
SPREAD = _leg.number()  # before the step
STOPPED = _leg.number()  # the solver's guess at whether it presses on a stop
DRIVEN = _leg.slot(_AT_REST)  # the response to a unit impulse from the motor
WARM_MOTOR = _leg.number()  # the impulse that the solver starts from
TWIST = _leg.number()  # what the last pass over the ground added about the leg's centre

# From a contact. The second is active only if the first is.
_contact = Layout(0, _CONTACT_SIZE)
CONTACT = _contact.slot(APART)
ACTIVE = CONTACT.at
ROW = _contact.slot(Row._make((*[NOTHING] * 3, _AT_REST, _AT_REST, NOTHING, NOTHING, *[ZERO] * 5)))
IMPULSE = _contact.slot(NOTHING)  # normal and friction, or zero. The next step starts from it.
WARM_IMPULSE = _contact.slot(NOTHING)


@jit
def is_active(state: Vector, contact: int) -> Number:
    return state[contact + ACTIVE] != ZERO
