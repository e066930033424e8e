import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiBinary, Sequence
from gymnasium.utils.env_checker import check_env

import evosearch
from evosearch.dynamics.classic import cartpole
from evosearch.dynamics.env import TaskEnv
from evosearch.errors import UserError

DOCS = Path(__file__).parents[2] / "docs"
TABLE = np.arange(3.0)


def with_step(step):
    return replace(cartpole.make_task(), step=step)


def test_the_order_routing_example_learns_nearly_the_best_routing(tmp_path, monkeypatch):
    shutil.copy(DOCS / "examples" / "order_routing.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    run = evosearch.train("env.factory=order_routing:make_task", "workers=1")
    assert run.result.backend == "compiled"

    size, urgency, spread = np.random.default_rng(0).random((3, 100_000))
    exchange = 4 * spread + 6 * size
    costs = np.array([exchange, 0.5 * (exchange + 10 * urgency), np.full_like(size, 5)])
    best, one_venue = -100 * costs.min(axis=0).mean(), -100 * costs.mean(axis=1).min()
    assert run.test_return == pytest.approx(best, abs=0.1 * (best - one_venue))


def test_the_docs_show_the_example_as_it_is():
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "compiled-tasks.md").read_text(), re.DOTALL)
    assert blocks[0] in (DOCS / "examples" / "order_routing.py").read_text()


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_a_task_is_a_sound_gymnasium_env():
    check_env(TaskEnv(cartpole.make_task()), skip_render_check=True)
    env = TaskEnv(cartpole.make_task(), max_steps=3)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(3)] == [False, False, True]


def helper(x):
    return x


def calls_plain_python(state, action, draws, parameters):
    return helper(state[0]), False


def returns_only_a_reward(state, action, draws, parameters):
    return state[0]


def writes_to_its_parameters(state, action, draws, parameters):
    parameters[0] = 1
    return 0.0, False


def forgets_arguments(state, action):
    return 0.0, False


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (calls_plain_python, r"(?s)step does not compile.*'helper'.*line \d+: return helper"),
        (returns_only_a_reward, r"must return \(reward, terminated\), not float32"),
        (writes_to_its_parameters, r"line \d+: parameters\[0\] = 1"),
        (forgets_arguments, "too many positional arguments"),
    ],
)
def test_a_task_that_does_not_compile_is_explained_briefly(step, message):
    with pytest.raises(UserError, match=message) as caught:
        TaskEnv(with_step(step))
    assert len(str(caught.value).splitlines()) <= 3


def indexes_by_action(state, action, draws, parameters):
    index = int(action[0])
    if index >= 100:
        return TABLE[index - 100], False
    state[index] = 7
    return parameters[0], False


def test_an_index_out_of_range_is_an_error_and_writes_nothing():
    env = TaskEnv(with_step(indexes_by_action))
    first, _ = env.reset(seed=0)
    for index in [*range(4, 16), -5, -(10**9)]:
        with pytest.raises(UserError, match="indexed state out of range: its length is 4"):
            env.step(index)
    observation, reward, *_ = env.step(-1)
    assert (observation.tolist(), reward) == ([*first[:3], 7], 1)
    assert env.step(102)[1] == 2
    with pytest.raises(UserError, match="an array of its own"):
        env.step(103)


def test_an_index_mistake_ends_a_training():
    task = replace(with_step(indexes_by_action), action_space=Discrete(5))
    with pytest.raises(UserError, match="indexed state out of range"):
        evosearch.train(env=lambda: task, workers=2)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"state_size": -1}, "state_size"),
        ({"max_episode_steps": 1.5}, "max_episode_steps"),
        ({"observation_space": Sequence(Discrete(2))}, "observation_space"),
        ({"action_space": MultiBinary(2)}, "action_space"),
        ({"parameters": 0.5}, "parameters"),
        ({"dtype": np.int32}, "dtype"),
        ({"prepare": helper}, "resolve"),
    ],
)
def test_a_malformed_task_names_its_field(change, named):
    with pytest.raises(UserError, match=f"Task's {named} must be"):
        replace(cartpole.make_task(), **change)


def test_a_task_that_draws_from_numpy_is_marked_as_not_reproducible(caplog):
    def step(state, action, draws, parameters):
        return np.random.random(), False

    tiny = "budget.steps=100", "env.max_episode_steps=2", "test.episodes=1", "workers=1"
    assert not evosearch.train(*tiny, env=lambda: with_step(step)).result.reproducible
    assert "`draws`" in caplog.text
