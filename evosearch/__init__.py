"""Hyperparameter search for evolutionary reinforcement learning.

The names below load on first use, which keeps `import evosearch` and `--help` instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evosearch.api.functions import evaluate, load_policy, load_study, search, train
    from evosearch.api.objects import Run, Study
    from evosearch.dynamics.task import Task
    from evosearch.errors import UserError
    from evosearch.runs.evaluation import Evaluation
    from evosearch.strategies.base import Strategy
    from evosearch.training.contract import StrategyContract
    from evosearch.training.maximize import maximize
    from evosearch.tuning.noise_aware import NoiseAwareSampler

__all__ = [
    "Evaluation",
    "NoiseAwareSampler",
    "Run",
    "Strategy",
    "StrategyContract",
    "Study",
    "Task",
    "UserError",
    "evaluate",
    "load_policy",
    "load_study",
    "maximize",
    "search",
    "train",
]

_HOMES = {
    "Evaluation": "runs.evaluation",
    "NoiseAwareSampler": "tuning.noise_aware",
    "Run": "api.objects",
    "Strategy": "strategies.base",
    "StrategyContract": "training.contract",
    "Study": "api.objects",
    "Task": "dynamics.task",
    "UserError": "errors",
    "maximize": "training.maximize",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api.functions')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
