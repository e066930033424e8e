"""Action masks, from the check at the start to a loaded policy."""

import gymnasium
import numpy as np
import pytest
import torch
import yaml
from gymnasium.spaces import Discrete, MultiDiscrete, flatdim
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import evosearch
from evosearch.config.files import from_yaml, to_yaml
from evosearch.errors import UserError
from evosearch.policies.actions import Decoder
from evosearch.policies.saved import SavedPolicy
from evosearch.policies.torch_policy import to_module
from evosearch.training import experiment

SMALL = {"policy": "linear", "budget.steps": 1500, "test.episodes": 8, "workers": 1}
SINGLE, SEVERAL = Discrete(4, start=-1), MultiDiscrete([3, 2], start=[5, 0])


class Doors(gymnasium.Env):
    """Higher choices pay more, and an illegal one raises. Its last state allows nothing."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))

    def __init__(self, space=SINGLE, form="info", strict=True, jam=None):
        self.action_space, self.form, self.strict, self.jam = space, form, strict, jam
        self.sizes = np.ravel(space.nvec if space.shape else space.n)
        if form == "method":
            self.action_masks = lambda: np.concatenate(self.open).astype(bool).tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.length = 0, self.np_random.integers(3, 7)
        return self.see()

    def see(self):
        is_over = self.steps in (self.length, self.jam)
        self.open = [np.ones(size, np.int8) * (not is_over) for size in self.sizes]
        for part in self.open:
            part[self.np_random.integers(len(part))] = 0
        forms = {"info": np.concatenate(self.open), "parts": tuple(self.open), "short": [1]}
        forms["scores"] = np.concatenate(self.open) - 1.0
        return np.zeros(1, np.float32), {
            "action_mask": forms[self.form]
        } if self.form in forms else {}

    def step(self, action):
        choices = np.ravel(action - self.action_space.start)
        if self.strict and not all(part[i] for part, i in zip(self.open, choices, strict=True)):
            raise RuntimeError("illegal")
        self.steps += 1
        seen, info = self.see()
        return seen, float(choices.sum()), self.steps == self.length, False, info


def train(settings=None, **kwargs):
    env = {"env": lambda: Doors(**kwargs), "env.max_episode_steps": 9}
    return evosearch.train(**env | SMALL | (settings or {})).result


@given(st.sampled_from([SINGLE, SEVERAL]), st.data())
def test_the_best_legal_choice_wins_whatever_the_scores(space, data):
    shape = 3, flatdim(space)
    scores, masks = data.draw(arrays(np.float32, shape)), data.draw(arrays(bool, shape))
    groups = [range(3), range(3, 5)] if space.shape else [range(4)]
    actions = Decoder(space)(scores, np, masks)
    assert np.array_equal(Decoder(space)(torch.tensor(scores), torch, torch.tensor(masks)), actions)
    for row, mask, action in zip(scores, masks, actions, strict=True):
        ranks = np.nan_to_num(row, nan=np.finfo(np.float32).min)
        for group, choice in zip(groups, np.ravel(action - space.start), strict=True):
            best = max((i for i in group if mask[i]), key=ranks.__getitem__, default=group[0] - 1)
            assert group[0] + choice == best


@pytest.mark.parametrize(
    ("space", "form", "policy"),
    [
        (SINGLE, "info", "linear"),
        (SINGLE, "method", "gru"),
        (SEVERAL, "parts", "linear"),
        (SEVERAL, "method", "mlp"),
    ],
)
def test_no_illegal_action_is_ever_taken(space, form, policy):
    result = train({"policy": policy}, space=space, form=form)
    assert result.policy.masked
    assert result.test_return > 6  # The lowest legal choices score about 1 to 4.


def test_taxi_never_takes_a_masked_action():
    class Watched(gymnasium.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return self.env.step(action)

    (taxi,) = (name for name in gymnasium.registry if name.startswith("Taxi-"))
    settings = {"budget.steps": 4000, "env.wrappers": [{"_target_": Watched}]}
    assert evosearch.train(env=taxi, **SMALL | settings).result.test_return >= -200


def test_a_wrappers_method_replaces_the_envs_own_mask():
    class OnlyLowest(gymnasium.Wrapper):
        def action_masks(self):
            return np.arange(4) == 0

    assert train({"env.wrappers": [{"_target_": OnlyLowest}]}, strict=False).test_return == 0


@pytest.mark.parametrize("form", ["info", "method"])
def test_a_wrapper_that_changes_the_actions_needs_a_mask_of_its_own(form):
    class Mirror(gymnasium.ActionWrapper):
        def action(self, action):
            return 1 - action

    class MirrorWithMask(Mirror):
        def action_masks(self):
            return self.unwrapped.open[0][::-1]

    with pytest.raises(UserError, match="The wrapper Mirror changes the actions"):
        train({"env.wrappers": [{"_target_": Mirror}]}, form=form, strict=False)
    assert train({"env.wrappers": [{"_target_": MirrorWithMask}]}, form=form).test_return > 6


def test_a_mask_that_the_check_at_the_start_never_met_is_not_ignored():
    class LateMask(Doors):
        def reset(self, *, seed=None, options=None):
            self.form = "none"
            self.later = "info" if seed > 1000 else "none"
            return super().reset(seed=seed)

        def step(self, action):
            self.form = self.later if self.steps == 1 else "none"
            return super().step(action)

    with pytest.raises(UserError, match="Give a mask from reset too"):
        train({"env": lambda: LateMask(strict=False)})


def test_a_run_stored_before_masks_were_obeyed_trains_as_it_did():
    def maskless():
        return Doors(form="none", strict=False)

    before = evosearch.train(env=maskless, **SMALL | {"env.max_episode_steps": 9}).result
    tree = yaml.safe_load(to_yaml(before.settings.replace({"env.factory": "doors:make"})))
    for key in ("action_masks", "metrics", "compiled"):
        del tree["env"][key]
    stored = from_yaml(yaml.safe_dump(tree)).replace({"env.factory": lambda: Doors(strict=False)})
    assert experiment.run(stored).policy.sha256 == before.policy.sha256
    obeying = stored.replace({"env.action_masks": True})
    assert experiment.run(obeying).test_return < before.test_return


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"jam": 2}, "After step 2, the env's action mask leaves no legal action"),
        ({"form": "short"}, r"At reset.* each of the 4 choices.*env.action_masks=false"),
        ({"form": "scores"}, "should hold a 0 or 1"),
    ],
)
def test_a_bad_mask_is_refused(kwargs, message):
    with pytest.raises(UserError, match=message):
        train(**kwargs)


@pytest.mark.parametrize("policy", ["linear", "gru"])
def test_a_dead_end_that_only_training_meets_is_named(policy):
    class LateJam(Doors):
        def reset(self, *, seed=None, options=None):
            self.jam = 1 if seed > 1000 else None
            return super().reset(seed=seed)

    with pytest.raises(UserError, match="After step 1, the env's action mask leaves no legal"):
        train({"env": LateJam, "policy": policy})


def test_a_loaded_policy_obeys_the_mask_it_is_given(tmp_path):
    train(space=SEVERAL).policy.write(tmp_path / "policy")
    policy, seen = to_module(SavedPolicy.read(tmp_path / "policy")), np.zeros(1, np.float32)
    assert policy.act(seen, mask=([0, 1, 0], [1, 0])).tolist() == [6, 0]
    masks = np.array([[1, 0, 0, 0, 1], [0, 0, 1, 1, 0]])
    assert policy(torch.zeros(2, 1), mask=masks).tolist() == [[5, 1], [7, 0]]
    with pytest.warns(UserWarning, match="trained with action masks"):
        assert policy.act(seen).tolist() == [7, 1]
    with pytest.raises(UserError, match="no legal action for choice 1"):
        policy.act(seen, mask=[1, 1, 1, 0, 0])
    with pytest.raises(UserError, match="no legal action for choice 0"):
        policy(torch.zeros(2, 1), mask=masks * [0, 1, 1, 1, 1])
    with pytest.raises(UserError, match="does not fit 3 actions"):
        policy(torch.zeros(3, 1), mask=masks)
    with pytest.raises(UserError, match="a 1 for each legal value"):
        policy(torch.zeros(2, 1), mask=np.where(masks, 0, -np.inf))
