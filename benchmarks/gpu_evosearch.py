"""evosearch's side of the GPU's timings. Each function runs in a new process."""

import numpy as np
from speed_common import Stopwatch, answer
from speed_evosearch import LIKE_THE_PEERS

from evosearch.config.compose import compose
from evosearch.envs.description import describe
from evosearch.policies.network import build_network
from evosearch.rollout.cuda.driver import CudaDriver
from evosearch.rollout.request import Request
from evosearch.training import experiment


def rollouts(overrides, seconds, files):
    """For each count of episodes, times launches alone, and then whole calls with their copies.

    Each episode has its own copy of a policy trained on the CPU. They are left in `files`, which
    maps the counts to paths, for gymnax.
    """
    settings = compose(*LIKE_THE_PEERS, *overrides)
    env = describe(settings.env)
    mlp = build_network(settings.policy, env.observation_space, env.action_space, 0)
    trained, normaliser = mlp.load(experiment.run(settings, test=False).policy)
    driver = CudaDriver(env.task, mlp)

    def time(count, file):
        weights, episodes = np.tile(trained, (count, 1)), np.arange(count)
        np.savez(file, weights, normaliser.mean, normaliser.scale)
        requests = [Request(weights, episodes, episodes, normaliser, env.max_steps)]
        steps = int(driver.run(requests)[0].lengths.sum())
        with driver.staged(requests) as (launch, _):
            launches = Stopwatch().repeat(lambda: launch() or steps, seconds)
        return launches, Stopwatch().repeat(lambda: driver.run(requests) and steps, seconds)

    for count, file in files.items():
        yield from time(int(count), file)


if __name__ == "__main__":
    answer(globals())
