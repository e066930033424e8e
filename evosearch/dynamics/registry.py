"""Which Gymnasium envs have a compiled twin."""

import importlib
import math
from collections.abc import Mapping
from typing import Any

from evosearch.dynamics.task import Task

_LANDER: dict[str, type] = {
    "continuous": bool,
    "gravity": float,
    "enable_wind": bool,
    "wind_power": float,
    "turbulence_power": float,
}
# id: (module, the kwargs that it covers, the kwargs that the id implies)
_TASKS: dict[str, tuple[str, dict[str, type], dict[str, Any]]] = {
    "Acrobot-v1": ("classic.acrobot", {}, {}),
    "BipedalWalker-v3": ("bipedal_walker.task", {"hardcore": bool}, {}),
    "BipedalWalkerHardcore-v3": (
        "bipedal_walker.task",
        {"hardcore": bool},
        {"hardcore": True, "max_episode_steps": 2000},
    ),
    "CartPole-v1": ("classic.cartpole", {"sutton_barto_reward": bool}, {}),
    "LunarLander-v3": ("lunar_lander.task", _LANDER, {}),
    "LunarLanderContinuous-v3": ("lunar_lander.task", _LANDER, {"continuous": True}),
    "MountainCar-v0": ("classic.mountain_car", {"goal_velocity": float}, {}),
    "MountainCarContinuous-v0": ("classic.mountain_car_continuous", {"goal_velocity": float}, {}),
    "Pendulum-v1": ("classic.pendulum", {"g": float}, {}),
}


def builtin_task(env_id: str, kwargs: Mapping[str, Any]) -> Task | None:
    """The task that equals `gymnasium.make(env_id, **kwargs)`, if there is one."""
    if env_id not in _TASKS:
        return None
    module, covered, implied = _TASKS[env_id]
    if not all(_is_a(covered.get(key), value) for key, value in kwargs.items()):
        return None
    make_task = importlib.import_module(f"evosearch.dynamics.{module}").make_task
    task: Task = make_task(**implied | dict(kwargs))
    return task


def _is_a(kind: type | None, value: Any) -> bool:
    if kind is float:
        return isinstance(value, int | float) and math.isfinite(value)
    return type(value) is kind
