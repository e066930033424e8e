"""The compiled walkers against Gymnasium's, on the same random numbers."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
import tested_backend
from made_up_tasks import make_mlp
from walker_fidelity import IDS, Walker

from evosearch.dynamics.bipedal_walker import layout
from evosearch.dynamics.bipedal_walker.terrain import SPACING
from evosearch.dynamics.env import TaskEnv
from evosearch.dynamics.lanes import Lanes
from evosearch.dynamics.registry import builtin_task
from evosearch.policies.normaliser import Normaliser
from evosearch.rollout.request import Request

pytest.importorskip("Box2D")


@pytest.fixture(scope="module")
def walkers():
    return {env_id: Walker(env_id) for env_id in IDS}


@pytest.fixture(params=IDS)
def walker(request, walkers):
    return walkers[request.param]


def test_spaces_and_time_limit_are_gymnasiums(walker):
    real = gymnasium.make(walker.id)
    assert walker.task.observation_space == real.observation_space
    assert walker.task.action_space == real.action_space
    assert walker.task.max_episode_steps == real.spec.max_episode_steps


def test_hardcore_as_an_argument_keeps_the_time_limit_of_its_id():
    task = builtin_task(IDS[0], {"hardcore": True})
    assert (task.parameters, task.max_episode_steps) == ((1,), 1600)


def test_the_first_20_steps_match(walkers):
    errors = np.array([walkers[IDS[0]].random_error(seed) for seed in range(200)])
    # Box2D itself, nudged by a millionth, stays within 1e-3 in only 97 episodes of 100.
    assert np.mean(errors < 1e-3) >= 0.92
    assert np.median(errors) < 1e-4


class Placed:
    """Both simulators, with the walker put down further along its terrain."""

    def __init__(self, walker):
        self._walker, self.ours = walker, TaskEnv(walker.task)
        self.state = self.ours._scratch[Lanes(walker.task).rows["state"].start :, 0]

    def reset(self, seed, vertex=None):
        self.ours.reset(seed=seed)
        self.real = self._walker.real(seed)[0].unwrapped
        if vertex is None:
            return
        ground = max(self.real.terrain_y[vertex - 2 : vertex + 3]) + 1
        x, y = (vertex - 10) * SPACING, ground - self.real.terrain_y[0]
        for at, body in zip(layout.BODIES, [self.real.hull, *self.real.legs], strict=True):
            body.position = body.position + (x, y)  # noqa: RUF005 (a vector)
            self.state[at : at + 2] = tuple(body.worldCenter)
        for leg in layout.LEGS:
            self.state[leg + layout.PAIR_COUNT] = self.state[leg + layout.ON_GROUND] = 0

    def is_on_a_box(self):
        contacts = [edge.contact for leg in self.real.legs for edge in leg.contacts]
        return any(c.touching and len(c.fixtureA.shape.vertices) == 4 for c in contacts)


def test_the_terrain_is_gymnasiums(walker):
    placed = Placed(walker)
    for seed in range(20):
        placed.reset(seed)
        state, real = placed.state, placed.real
        np.testing.assert_allclose(state[layout.HEIGHTS :][:200], real.terrain_y, atol=1e-6)
        shapes = [np.array(body.fixtures[0].shape.vertices) for body in real.terrain[::-1]]
        boxes = [[*shape.min(0), *shape.max(0)] for shape in shapes if len(shape) == 4]
        assert state[layout.BOX_COUNT] == len(boxes)
        ours = state[layout.BOXES :][: 4 * len(boxes)]
        np.testing.assert_allclose(ours, np.ravel(boxes), atol=1e-5)


def test_falls_onto_stumps_stairs_and_pits_match(walkers):
    placed, rng = Placed(walkers[IDS[1]]), np.random.default_rng(0)
    landings, lidars, endings = [], [], []
    for seed in range(60):
        placed.reset(seed, rng.integers(20, 60))
        errors, steps_on_boxes = [], 0
        for action in rng.uniform(-1, 1, (200, 4)).astype(np.float32):
            ours, real = placed.ours.step(action), placed.real.step(action)
            if ours[2] or real[2]:
                endings.append(ours[1:3] == real[1:3])
                break
            errors.append(np.abs(ours[0] - real[0]))
            is_on_box = placed.is_on_a_box()
            steps_on_boxes += is_on_box
            if is_on_box and steps_on_boxes == 5:
                landings.append(errors[-1].max())
        lidars.append(errors[0][14:].max())
    assert max(lidars) < 1e-5
    assert len(landings) > 30
    assert np.mean(np.array(landings) < 1e-3) >= 0.75
    assert len(endings) > 30
    assert np.mean(endings) >= 0.8


def test_an_episode_plays_alike_in_any_lane_and_beside_any_others(walkers):
    walker = walkers[IDS[1]]
    mlp = make_mlp(walker.task, [])
    weights = np.random.default_rng(0).normal(0, 0.5, (40, mlp.size)).astype(np.float32)

    def play(episodes):
        request = Request(weights, episodes, episodes, Normaliser.identity(24), 150)
        with closing(tested_backend.driver(walker.task, mlp)) as driver:
            return driver.run([request])[0].returns

    together = play(np.arange(40))
    assert np.array_equal(together, play(np.arange(40)[::-1])[::-1])
    assert np.array_equal(together[:8], [play(np.array([episode]))[0] for episode in range(8)])
    policies = [(row, Normaliser.identity(24)) for row in weights[:15]]
    real = [walker.real_returns(mlp, p, [seed], limit=150)[0] for seed, p in enumerate(policies)]
    assert np.median(np.abs(together[:15] - real)) < 0.1
