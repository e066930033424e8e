"""A study's terms as Optuna takes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import optuna

Direction = Literal["maximize", "minimize"]


@contextmanager
def quiet_optuna() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def directions(objective: str) -> list[Direction]:
    return ["maximize", "minimize"] if objective == "pareto" else ["maximize"]
