"""One step of the physics, in Box2D's order, for many episodes in lockstep."""

import numpy as np

from evosearch.dynamics.bipedal_walker.collision import find_contacts
from evosearch.dynamics.bipedal_walker.contacts import (
    MAX_ITERATIONS,
    prepare_leg,
    relax_leg,
    remember,
)
from evosearch.dynamics.bipedal_walker.counts import set_to
from evosearch.dynamics.bipedal_walker.hull import notice_crashes, scan
from evosearch.dynamics.bipedal_walker.impact import begin_sweep, move, replay_impacts
from evosearch.dynamics.bipedal_walker.joints import prepare_joint, relax_joint
from evosearch.dynamics.bipedal_walker.layout import (
    BODIES,
    HULL,
    JOINTS,
    LEGS,
    MAX_MANIFOLDS,
    SECONDS_LEFT,
    SHIN_1,
    SHIN_2,
    THIGH_1,
    THIGH_2,
)
from evosearch.dynamics.bipedal_walker.pairs import follow
from evosearch.dynamics.bipedal_walker.positions import correct_positions
from evosearch.dynamics.bipedal_walker.terrain import move_window
from evosearch.dynamics.maths import jit
from evosearch.dynamics.rigid.body import TIME_STEP, VELOCITY
from evosearch.dynamics.task import Vector
from evosearch.jit.functions import jit_with
from evosearch.jit.lockstep import Episodes, every

FALL = np.float32(-10) * TIME_STEP  # m/s gained in a step


@jit
def _fall(state: Vector, body: int) -> None:
    state[body + VELOCITY + 1] += FALL


@jit_with(forceinline=False)
def _solve_velocities(episodes: Episodes) -> None:
    for leg in JOINTS:
        prepare_leg(episodes, leg, np.True_)
        every(episodes, prepare_joint, leg)
    # Box2D's order is the second knee and hip, the first hip and knee, and then the contacts.
    # Here the first leg runs a turn behind, which gives the same result with no wait between them.
    for turn in range(MAX_ITERATIONS + 1):
        first, second = turn > 0, turn < MAX_ITERATIONS
        if second:
            every(episodes, relax_joint, SHIN_2)
        if first:
            every(episodes, relax_joint, SHIN_1)
            relax_leg(episodes, THIGH_1)
        if second:
            every(episodes, relax_joint, THIGH_2)
            relax_leg(episodes, SHIN_2)
            every(episodes, relax_joint, THIGH_1)
        if first:
            relax_leg(episodes, SHIN_1)
        if second:
            relax_leg(episodes, THIGH_2)
    for leg in LEGS:
        for slot in range(MAX_MANIFOLDS):
            every(episodes, remember, leg, slot)


@jit_with(forceinline=False)
def advance(episodes: Episodes) -> None:
    every(episodes, _fall, HULL)
    for leg in LEGS:
        every(episodes, _fall, leg)
        every(episodes, begin_sweep, leg)
        find_contacts(episodes, leg, np.False_)
    _solve_velocities(episodes)
    every(episodes, set_to, SECONDS_LEFT, TIME_STEP)
    for body in BODIES:
        every(episodes, move, body)
    correct_positions(episodes)
    move_window(episodes)
    for leg in LEGS:
        follow(episodes, leg)
        replay_impacts(episodes, leg)
    notice_crashes(episodes)
    scan(episodes)
