"""Episodes of random linear policies, with everything that happened in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import flatdim

from evosearch.core.arrays import Doubles
from evosearch.core.seeds import generator
from evosearch.envs.contract import Contract
from evosearch.envs.making import Env
from evosearch.envs.masks import Masks
from evosearch.envs.metrics import read_metric
from evosearch.policies.actions import Decoder


@dataclass(frozen=True)
class Episode:
    """It lacks the last observation: no policy acts on that, so a port may get it wrong."""

    observations: Doubles  # (steps, inputs)
    masks: Doubles  # (steps, choices), or no columns
    actions: Doubles  # (steps, numbers in an action)
    rewards: Doubles  # (steps,)
    metrics: dict[str, float]

    def equals(self, other: "Episode") -> bool:
        pairs = (self.observations, other.observations), (self.rewards, other.rewards)
        return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)


class Recorder:
    def __init__(self, env: Env, steps: int, is_masked: bool, metrics: Sequence[str]) -> None:
        self._env, self._steps, self._metrics = env, steps, metrics
        self._contract, self._masks = Contract(env.observation_space), Masks(env, is_masked)
        self._decode = Decoder(env.action_space).for_envs
        self._shape = flatdim(env.observation_space), flatdim(env.action_space)
        self._all_legal = np.ones((1, self._shape[1] if is_masked else 0))

    def play(self, seed: int, standardise: Callable[[Doubles], Doubles] = np.zeros_like) -> Episode:
        """The seed also decides the policy: how far it heeds its inputs, its habits and chance."""
        rng, (inputs, outputs) = generator(seed, "port check"), self._shape
        heed, habit, chance = rng.random(3)
        weights = rng.normal(0, heed / np.sqrt(inputs), self._shape)
        drift = rng.normal(rng.normal(0, habit, outputs), chance, (self._steps, 1, outputs))

        contract = self._contract
        observations = [contract.reset(self._env, seed).astype(float)]
        masks, actions, rewards = [], [], []
        for step in range(self._steps):
            mask = self._masks.as_batch(contract.info, step)
            [action] = self._decode(standardise(observations[-1]) @ weights + drift[step], mask)
            masks.append(self._all_legal if mask is None else mask)
            actions.append(np.array(action, float).ravel())
            observation, reward, ended = contract.step(self._env.step(action), step + 1)
            observations.append(observation.astype(float))
            rewards.append(reward)
            if ended:
                break
        return Episode(
            np.array(observations[:-1]),
            np.concatenate(masks, dtype=float),
            np.array(actions),
            np.array(rewards),
            {name: read_metric(contract.info, name, is_whole=ended) for name in self._metrics},
        )
