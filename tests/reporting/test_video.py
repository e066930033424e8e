import gymnasium
import imageio.v2 as imageio
import numpy as np
import pytest
from own_examples import Sampler, settings_for

from evosearch.envs.making import make_env
from evosearch.errors import UserError
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.policies.torch_policy import to_module
from evosearch.reporting import video


def policy_for(settings):
    env = make_env(settings.env)
    network = build_network(settings.policy, env.observation_space, env.action_space, 0)
    weights = np.random.default_rng(0).standard_normal(network.size, np.float32)
    return network.save(weights, Normaliser.identity(network.observation_size))


def test_frames_show_the_policys_own_episode():
    settings = settings_for("CartPole-v1", env__max_episode_steps=7)
    saved, env = policy_for(settings), make_env(settings.env, "rgb_array")
    agent, (observation, _) = to_module(saved), env.reset(seed=4)
    expected = [env.render()]
    for _ in range(7):
        observation, *_ = env.step(agent.act(observation))
        expected.append(env.render())
    shown = video.frames(settings.env, saved, 4, every=3)
    np.testing.assert_array_equal(shown, [expected[step] for step in (0, 3, 6, 7)])


def test_a_filmed_policy_obeys_the_mask():
    taken = []

    class OneWay(gymnasium.Wrapper):
        def action_masks(self):
            return np.arange(2) == len(taken) % 2

        def step(self, action):
            taken.append(action)
            return super().step(action)

    settings = settings_for(lambda **kwargs: OneWay(gymnasium.make("CartPole-v1", **kwargs)))
    video.frames(settings.env, policy_for(settings), 0, max_steps=6)
    assert taken == [0, 1] * 3


@pytest.mark.parametrize("factory", [Sampler, lambda **kwargs: Sampler(**kwargs)])
def test_an_env_that_cannot_render_gives_no_frames(factory):
    settings = settings_for(factory)
    assert video.frames(settings.env, policy_for(settings), 0) == []


@pytest.mark.parametrize("name", ["a b%d?.mp4", "-é#.GIF"])
def test_a_video_of_odd_size_reads_back(name, tmp_path):
    shades = [0, 120, 240]
    video.write_video([np.full((15, 21, 3), s, np.uint8) for s in shades], tmp_path / "new" / name)
    read = imageio.mimread(tmp_path / "new" / name)
    assert [frame[..., :3].mean() for frame in read] == pytest.approx(shades, abs=4)


def test_a_video_needs_frames_and_a_known_suffix(tmp_path):
    with pytest.raises(UserError, match=r"\.mp4 or \.gif"):
        video.write_video([np.zeros((2, 2, 3), np.uint8)], tmp_path / "a.txt")
    with pytest.raises(UserError, match="does not render"):
        video.write_video([], tmp_path / "a.gif")
