"""The compiled LunarLander against Gymnasium's, on the same random numbers."""

import gymnasium
import lander_policies
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lander_fidelity import Lander

from evosearch.dynamics.lunar_lander.task import make_task
from evosearch.errors import UserError

pytest.importorskip("Box2D")
heuristic = pytest.importorskip("gymnasium.envs.box2d.lunar_lander").heuristic


@pytest.fixture(scope="module", params=lander_policies.VARIANTS)
def variant(request):
    return request.param


@pytest.fixture(scope="module")
def lander(variant):
    return Lander(**lander_policies.VARIANTS[variant])


def test_spaces_and_time_limit_are_gymnasiums(lander):
    assert lander.task.observation_space == lander.real.observation_space
    assert lander.task.action_space == lander.real.action_space
    assert lander.task.max_episode_steps == gymnasium.spec("LunarLander-v3").max_episode_steps


def test_flight_matches_for_50_steps(lander):
    errors = np.array([lander.flight_errors(seed) for seed in range(100)])
    # In about one episode in 100, a leg reaches its stop one step early or late. That step's
    # spin is then off by 0.008, however small the error in the leg's angle was.
    matched = errors[:, 0] < 1e-4
    assert matched.mean() >= 0.97
    assert errors[:, 0].max() < 0.01
    assert errors[matched, 1].max() < 0.01


@settings(max_examples=8)
@given(
    gravity=st.floats(-11.9, -0.1),
    wind=st.floats(0, 20),
    turbulence=st.floats(0, 2),
    seed=st.integers(0, 2**31),
)
def test_flight_matches_in_any_weather(gravity, wind, turbulence, seed):
    lander = Lander(gravity=gravity, enable_wind=True, wind_power=wind, turbulence_power=turbulence)
    # The median, because of the rare leg that reaches its stop a step early or late.
    assert np.median([lander.flight_errors(seed + i)[0] for i in range(3)]) < 1e-4


def test_a_policy_trained_here_keeps_its_score_in_gymnasium(lander, variant):
    compiled, real = lander.paired_returns(*lander_policies.load(variant, "trained"))
    assert real.mean() > 200
    assert abs(compiled.mean() - real.mean()) < 3
    assert np.median(np.abs(compiled - real)) < 1


def test_random_policies_rank_alike(lander):
    assert lander.rank_correlation(lander.random_policies()) >= 0.98


def test_half_trained_policies_rank_alike(lander, variant):
    assert lander.rank_correlation(lander_policies.load(variant, "half-trained")) >= 0.98


def test_an_episode_does_not_depend_on_those_beside_it(lander, variant):
    """A stage of the step runs when any lane needs it."""
    seeds = np.arange(24)
    for policy in lander_policies.load(variant, "half-trained")[::20]:
        alone = [lander.compiled_returns(policy, seeds[i : i + 1])[0] for i in seeds]
        np.testing.assert_array_equal(lander.compiled_returns(policy, seeds), alone)


def play(env, observation, act):
    """The steps at which a leg first touches and the episode ends, and the last reward."""
    touchdown = None
    for step in range(1000):
        observation, reward, terminated, _, _ = env.step(act(observation))
        if touchdown is None and observation[6:].any():
            touchdown = step
        if terminated:
            break
    return touchdown, step, reward


@pytest.mark.parametrize("piloted", [False, True], ids=["crashes", "landings"])
def test_touchdowns_and_endings_come_at_the_same_step(piloted):
    lander = Lander()

    def act(observation):
        return heuristic(lander.real, observation) if piloted else 0

    ours = [play(lander.env, lander.env.reset(seed=seed)[0], act) for seed in range(40)]
    real = [play(lander.real, lander.reset_real(seed), act) for seed in range(40)]
    pairs = list(zip(ours, real, strict=True))
    assert np.mean([a[0] == b[0] for a, b in pairs]) >= 0.9
    assert np.median([abs(a[1] - b[1]) for a, b in pairs]) <= (1 if piloted else 0)
    assert np.mean([a[2] == b[2] == (100 if piloted else -100) for a, b in pairs]) >= 0.85


@pytest.mark.parametrize("gravity", [-12, 0, 9.8, float("nan")])
def test_gravity_that_gymnasium_refuses_is_refused(gravity):
    with pytest.raises(UserError, match="gravity"):
        make_task(gravity=gravity)
