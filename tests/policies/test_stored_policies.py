"""Policies that commit 26de1ed trained and saved still choose the actions that they chose there.

`played.npz` holds one episode for each: its flattened observations, and the policy's actions.
"""

from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import unflatten

import evosearch
from evosearch.policies.network import build_network
from evosearch.policies.saved import SavedPolicy
from evosearch.rollout.gymnasium.actors import make_actor

FOLDER = Path(__file__).with_name("format_1")
PLAYED = dict(np.load(FOLDER / "played.npz"))


@pytest.mark.parametrize("name", sorted({key.partition(".")[0] for key in PLAYED}))
def test_an_old_policy_chooses_the_same_actions(name):
    path = FOLDER / f"{name}.safetensors"
    observations, actions = PLAYED[f"{name}.observations"], PLAYED[f"{name}.actions"]
    policy = evosearch.load_policy(path)
    deployed = [policy.act(unflatten(policy.observation_space, row)) for row in observations]
    np.testing.assert_allclose(deployed, actions, atol=1e-5)

    saved = SavedPolicy.read(path)
    network = build_network(saved.settings, saved.observation_space, saved.action_space, 0)
    weights, normaliser = network.load(saved)
    actor = make_actor(network)
    with actor.playing():
        act = actor.start(weights[np.newaxis], np.zeros(1, np.int64), normaliser)
        evaluated = [act(row[np.newaxis], [0])[0] for row in observations]
    np.testing.assert_allclose(evaluated, actions, atol=1e-5)
