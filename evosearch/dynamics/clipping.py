"""Gymnasium's ClipReward wrapper, for a compiled task."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from evosearch.dynamics.maths import clip, jit
from evosearch.dynamics.task import Task, Vector


def clip_reward(task: Task, low: float, high: float) -> Task:
    """The bounds become its last two parameters, so a search over them compiles it only once."""
    return replace(task, step=_clipped(task.step), parameters=(*task.parameters, low, high))


@cache
def _clipped(step: Callable[..., Any]) -> Callable[..., Any]:
    @jit
    def clipped_step(state: Vector, action: Vector, draws: Vector, parameters: Vector) -> Any:
        reward, terminated = step(state, action, draws, parameters)
        return clip(reward, parameters[-2], parameters[-1]), terminated

    return clipped_step
