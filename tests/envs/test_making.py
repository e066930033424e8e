import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformReward
from hypothesis import given
from hypothesis import strategies as st
from own_examples import GlobalSeeder, Sampler, settings_for

from evosearch.core.seeds import EpisodeSet, episode_seeds, reset_seed
from evosearch.envs.description import describe
from evosearch.envs.making import make_env
from evosearch.errors import UserError

CLIP = {"_target_": "gymnasium.wrappers.ClipReward", "min_reward": 0, "max_reward": 0.25}


def env_for(env, **values):
    return settings_for(env, **{f"env__{key}": value for key, value in values.items()}).env


def episode_rewards(env):
    env.reset(seed=0)
    rewards, ended = [], ()
    while not any(ended):
        _, reward, *ended, _ = env.step(1)
        rewards.append(reward)
    return rewards


@given(st.integers(0, 2**48))
def test_reset_seeds_fit_any_generator_and_keep_the_sets_apart(seed):
    train, validation, test = (
        [reset_seed(one) for one in episode_seeds(seed, episodes, 20)] for episodes in EpisodeSet
    )
    assert max(train) < min(validation) <= max(validation) < min(test) <= max(test) < 2**31
    assert len(set(train)) == 20


def test_a_compiled_task_is_offered_only_for_the_very_same_env():
    reference = gymnasium.make("CartPole-v1")
    info = describe(env_for("CartPole-v1"))
    assert info.task is not None
    assert (info.observation_space, info.max_steps) == (reference.observation_space, 500)
    assert describe(env_for("CartPole-v1", max_episode_steps=700)).max_steps == 700
    assert describe(env_for("CartPole-v1", wrappers=[CLIP, CLIP])).task is None


def test_wrappers_and_limits_apply_to_ids_and_factories_alike():
    for source in ("MountainCar-v0", lambda: gymnasium.make("MountainCar-v0")):
        settings = env_for(source, wrappers=[CLIP], max_episode_steps=230)
        assert episode_rewards(make_env(settings)) == [0] * 230
        assert describe(settings).max_steps == 230
        assert describe(env_for(source)).max_steps == 200


def test_an_env_cannot_change_the_settings_and_is_closed_after_the_check():
    open_envs = []

    class Greedy(Sampler):
        def __init__(self, lengths):
            super().__init__(length=lengths.pop())
            open_envs.append(self)

        def close(self):
            open_envs.remove(self)

    settings = env_for(Greedy, kwargs={"lengths": [3]})
    assert describe(settings).behaviour.reproducible
    assert (settings.kwargs, open_envs) == ({"lengths": [3]}, [])


def test_a_redefined_env_is_described_anew():
    cell = {"__name__": "__main__", "Sampler": Sampler, "Discrete": spaces.Discrete}
    exec("def make(): return Sampler(actions=Discrete(CHOICES))", cell)
    for cell["CHOICES"] in (2, 3):
        assert describe(env_for(cell["make"])).action_space.n == cell["CHOICES"]


class IgnoresSeed(Sampler):
    def reset(self, *, seed=None, options=None):
        return super().reset()


def random_level():
    wind = np.random.default_rng().random()
    return TransformReward(Sampler(), lambda reward: reward + wind)


@pytest.mark.parametrize(
    ("factory", "sound"),
    [
        (Sampler, True),
        (GlobalSeeder, True),
        (IgnoresSeed, False),
        (random_level, False),
    ],
)
def test_one_seed_must_give_one_episode(factory, sound, caplog):
    behaviour = describe(env_for(factory)).behaviour
    assert behaviour.reproducible == sound
    assert behaviour.one_at_a_time == (factory in (GlobalSeeder, IgnoresSeed))
    assert ("two different episodes" in caplog.text) != sound


class OldStyle(Sampler):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class Misshapen(Sampler):
    def reset(self, *, seed=None, options=None):
        return np.zeros(1), {}


@pytest.mark.parametrize(
    ("env", "values", "message"),
    [
        ("LunarLander-v2", {}, "env.id=LunarLander-v2.*LunarLander-v3"),
        ("CartPol-v1", {}, "Did you mean.*CartPole"),
        ("not an id", {}, "env.id=not an id"),
        ("nowhere:Env-v0", {}, "env.id: cannot import 'nowhere'"),
        ("Hopper-v3", {}, "Hopper-v3"),
        ("Pendulum-v1", {"kwargs": {"gravity": 3}}, "env.kwargs.*'gravity'.*render_mode, g"),
        ("LunarLander-v3", {"kwargs": {"gravity": 3}}, "gravity"),
        ("FrozenLake-v1", {"kwargs": {"map_name": "5x5"}}, "env.kwargs.*5x5"),
        ("CartPole-v1", {"wrappers": [CLIP | {"most": 1}]}, r"env.wrappers\[0\].*'most'"),
        (lambda: None, {}, "env.factory must return"),
        (lambda: gymnasium.Env(), {}, "must set observation_space"),
        (lambda: Sampler(spaces.Dict(a=spaces.Sequence(spaces.Discrete(2)))), {}, "Sequence"),
        (lambda: Sampler(actions=spaces.Text(3)), {}, "action space Text"),
        (lambda: Sampler(spaces.Box(0, 1, (0,))), {}, "observation space .* is empty"),
        (lambda: Sampler(actions=spaces.Box(0, 1, (0,))), {}, "action space .* is empty"),
        (lambda: TransformReward(Sampler(), lambda r: np.full(2, r)), {}, "reward should be one"),
        (OldStyle, {}, r"reset must return \(observation, info\)"),
        (Misshapen, {}, r"shape \(1,\)"),
    ],
)
@pytest.mark.filterwarnings("error:.*out of date")
def test_bad_envs_are_refused_by_name(env, values, message):
    with pytest.raises(UserError, match=message):
        describe(env_for(env, **values))


@pytest.mark.parametrize(
    ("env", "engine", "fix"),
    [("LunarLander-v3", "Box2D", "isolation box2d-py"), ("Hopper-v5", "mujoco", r"\[mujoco\]")],
)
def test_a_missing_engine_comes_with_its_fix(env, engine, fix, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, engine, None)
    with pytest.raises(UserError, match=fix):
        describe(env_for(env))


def test_a_bug_in_the_users_module_keeps_its_own_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "buggy_env.py").write_text("int('x')")
    with pytest.raises(ValueError, match="invalid literal") as raised:
        describe(env_for("buggy_env:Env-v0"))
    assert not isinstance(raised.value, UserError)
