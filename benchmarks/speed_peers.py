"""The peers' side of each comparison, run by their own Python.

Each function yields a timing for every way it knows to run its peer. The fastest one counts.
"""

from functools import partial
from itertools import pairwise

import gymnasium
import numpy as np
from speed_common import HIDDEN, LEARNING_RATE, POPULATION, SIGMA, Stopwatch, answer, one_and_all


def split(weights, sizes):
    """Cut the last axis into each layer's matrix and bias, in evosearch's order."""
    layers, start = [], 0
    for inputs, outputs in pairwise(sizes):
        middle, end = start + inputs * outputs, start + (inputs + 1) * outputs
        matrix = weights[..., start:middle].reshape(*weights.shape[:-1], outputs, inputs)
        layers, start = [*layers, (matrix, weights[..., middle:end])], end
    return layers


def weight_count(sizes):
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def envpool_training(env, seconds, population, hidden):
    """Mirrored NES with a batched NumPy policy. Only live episodes are stepped."""
    for threads in one_and_all():
        watch = Stopwatch()
        import envpool

        pool = envpool.make_gymnasium(env, num_envs=population, num_threads=threads, seed=0)
        space = pool.action_space
        sizes = *pool.observation_space.shape, *hidden, *(space.shape or [space.n])
        random = np.random.default_rng(0)
        centre = np.zeros(weight_count(sizes), np.float32)
        watch.start()
        steps = 0
        while watch.elapsed() < seconds:
            noise = random.standard_normal((population // 2, len(centre)), np.float32)
            noise = np.concatenate([noise, -noise])
            returns, played = _play_pool(pool, split(centre + SIGMA * noise, sizes))
            ranks = returns.argsort().argsort() / (population - 1) - 0.5
            centre += LEARNING_RATE / (population * SIGMA) * ranks @ noise
            steps += played
        yield watch.read(steps)


def _play_pool(pool, layers):
    values, _ = pool.reset()
    live, returns, steps = np.arange(len(values), dtype=np.int32), np.zeros(len(values)), 0
    while len(live):
        for depth, (matrix, bias) in enumerate(layers):
            values = (matrix @ (np.tanh(values) if depth else values)[..., None])[..., 0] + bias
        actions = values.clip(-1, 1) if pool.action_space.shape else values.argmax(1)
        values, rewards, terminated, truncated, _ = pool.step(actions, live)
        returns[live] += rewards
        steps += len(live)
        if not (going := ~(terminated | truncated)).all():
            live, values = live[going], values[going]
            layers = [(matrix[going], bias[going]) for matrix, bias in layers]
    return returns, steps


def _gymnax_players(env):
    """Ways to score a population in gymnax, the weights of a member, and an episode's steps."""
    import gymnax
    import jax
    import jax.numpy as jnp

    task, parameters = gymnax.make(env)
    space, steps = task.action_space(parameters), int(parameters.max_steps_in_episode)
    discrete = hasattr(space, "n")
    sizes = task.observation_space(parameters).shape[0], HIDDEN, space.n if discrete else 1

    def episode(product, layers, key, mean, scale):
        (first, first_bias), (second, second_bias) = layers

        def step(carry, _):
            observation, state, total, live = carry
            hidden = jnp.tanh(product(first, (observation - mean) * scale) + first_bias)
            scores = product(second, hidden) + second_bias
            action = scores.argmax() if discrete else space.high * scores.clip(-1, 1)
            # `step` would also compute a reset at every step, which no episode here needs.
            observation, state, reward, done, _ = task.step_env(key, state, action, parameters)
            return (observation, state, total + live * reward.sum(), live & ~done), None

        start = (*task.reset(key, parameters), jnp.float32(0), jnp.bool_(True))
        return jax.lax.scan(step, start, length=steps)[0][2]

    def play(product, weights, key, mean=0.0, scale=1.0):
        batched = jax.vmap(partial(episode, product), in_axes=(0, 0, None, None))
        layers = split(weights, sizes)
        return batched(layers, jax.random.split(key, len(weights)), mean, scale)

    def by_columns(matrix, vector):
        return sum(matrix[:, i] * vector[i] for i in range(len(vector)))

    players = [partial(play, product) for product in (jnp.matmul, by_columns)]
    return players, weight_count(sizes), steps


def gymnax_rollouts(env, seconds, policies):
    """Credited with every step that it executes, those after an episode's end included."""
    watch = Stopwatch()
    import jax

    weights, mean, scale = (jax.device_put(array) for array in np.load(policies).values())
    players, _, steps = _gymnax_players(env)
    key = jax.random.key(0)

    def rollouts(player):
        return steps * len(player(weights, key, mean, scale).block_until_ready())

    for player in players:
        yield watch.repeat(partial(rollouts, jax.jit(player)), seconds)
        watch = Stopwatch()


def evosax_training(env, seconds, population):
    """OpenES with Adam, a whole generation in one compiled call. Credited as gymnax is."""
    watch = Stopwatch()
    import jax
    import optax
    from evosax.algorithms import Open_ES

    players, size, steps = _gymnax_players(env)
    start = jax.numpy.zeros(size)
    strategy = Open_ES(
        population,
        start,
        optimizer=optax.adam(LEARNING_RATE),
        std_schedule=optax.constant_schedule(SIGMA),
    )
    parameters, generations = strategy.default_params, 20

    def generation(player, state, key):
        ask, play, tell = jax.random.split(key, 3)
        population, state = strategy.ask(ask, state, parameters)
        return strategy.tell(tell, population, -player(population, play), state, parameters)[
            0
        ], None

    def train(player, key):
        state = strategy.init(key, start, parameters)
        return jax.lax.scan(partial(generation, player), state, jax.random.split(key, generations))

    def training(compiled):
        jax.block_until_ready(compiled(jax.random.key(0)))
        return generations * population * steps

    for player in players:
        compiled = jax.jit(partial(train, player))
        yield watch.repeat(partial(training, compiled), seconds)
        watch = Stopwatch()


def evotorch_training(env, seconds):
    """PGPE on each of its two problem classes. Without actors, so that Ray never starts."""
    watch = Stopwatch()
    import torch
    from evotorch.algorithms import PGPE
    from evotorch.neuroevolution import GymNE, VecGymNE

    torch.set_num_threads(1)
    network = f"Linear(obs_length, {HIDDEN}) >> Tanh() >> Linear({HIDDEN}, act_length)"
    for problem_class in (VecGymNE, GymNE):
        problem = problem_class(env, network, observation_normalization=True, num_actors=None)
        search = PGPE(
            problem,
            popsize=POPULATION,
            center_learning_rate=LEARNING_RATE,
            stdev_learning_rate=0.1,
            stdev_init=SIGMA,
        )
        search.step()
        before = problem.interaction_count
        watch.start()
        while watch.elapsed() < seconds:
            search.step()
        yield watch.read(problem.interaction_count - before)
        watch = Stopwatch()


def ppo_to_score(env, score, seed, most_steps):
    """PPO with the RL Zoo's settings for LunarLander. Its held-out tests are not timed."""
    watch = Stopwatch()
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    tuned = {"n_steps": 1024, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01}
    model = PPO("MlpPolicy", make_vec_env(partial(gymnasium.make, env), 16), seed=seed, **tuned)
    held_out = make_vec_env(env, 20, seed=1_000_000 + seed)
    total = None
    while model.num_timesteps < most_steps:
        watch.start()
        model.learn(3 * 16 * 1024, reset_num_timesteps=False)
        total = watch.read() if total is None else total + watch.read()
        if all(evaluate_policy(model, held_out, count)[0] >= score for count in (20, 100)):
            break
    yield total  # A seed that never gets there is credited as if it had, at the last step.


if __name__ == "__main__":
    answer(globals())
