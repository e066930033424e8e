"""What `-m` does: a grid without `search=`, and with it a study for each env and seed."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from hydra.core.override_parser.types import Override, Sweep, ValueType
from hydra.types import HydraContext
from omegaconf import DictConfig

from evosearch.cluster.launchers import Launcher, launcher_of
from evosearch.config.compose import Recipe
from evosearch.config.overrides import lines_of, parse
from evosearch.errors import UserError
from evosearch.reporting import summary
from evosearch.sweeps.grid import run_grid
from evosearch.sweeps.plan import Plan, make_plan
from evosearch.sweeps.search import run_plan
from evosearch.tracking.store import Store

_ONE_STUDY_EACH = ("env", "seed", "search")
_NEEDLESS_QUOTES = re.compile(r"^(init|search\.\w+)='([\w./-]+)'$")  # added by `parse`


def run_sweep(context: HydraContext, config: DictConfig, arguments: Sequence[str]) -> None:
    started, hydra, launcher = time.time(), config.hydra, launcher_of(context, config)
    overrides = parse(arguments)
    for override in overrides:
        override.config_loader = context.config_loader  # glob() lists a group's options
    sweeps = [override for override in overrides if override.is_sweep_override()]
    base = Recipe.from_hydra(hydra, lines_of(o for o in overrides if not o.is_sweep_override()))
    if hydra.runtime.choices.get("search") or any(o.key_or_group == "search" for o in sweeps):
        plans = list(_plans(base, sweeps))  # all are checked before the first one starts
        folders = [f"--config-dir={folder}" for folder in base.folders]
        typed = [_NEEDLESS_QUOTES.sub(r"\1=\2", argument) for argument in arguments]
        _run_studies(plans, started, [*folders, "-m", *typed], launcher)
    else:
        _run_grid(base, sweeps, launcher)


def _points(base: Recipe, sweeps: Sequence[Override]) -> Iterator[tuple[Sequence[str], Recipe]]:
    axes = []
    for sweep in sweeps:
        if sweep.is_interval_sweep():
            raise UserError(
                f"{sweep.input_line} is a range to search, which a grid cannot list. "
                "Give values (a,b,c), or add search=custom to search only your own sweeps."
            )
        if isinstance(value := sweep.value(), Sweep) and value.tags:
            raise UserError(f"{sweep.input_line}: a list of values takes no tags.")
        axes.append([f"{sweep.get_key_element()}={v}" for v in sweep.sweep_string_iterator()])
        if not axes[-1]:
            raise UserError(f"{sweep.input_line} has no values.")
    for point in product(*map(dict.fromkeys, axes)):
        yield point, replace(base, overrides=(*base.overrides, *point))


def _run_grid(base: Recipe, sweeps: Sequence[Override], launcher: Launcher | None) -> None:
    points = {
        " ".join(point) or "run": recipe.settings() for point, recipe in _points(base, sweeps)
    }
    if launcher:
        launcher.check()
    parent, children = run_grid(points, launcher)
    summary.print_grid(parent, children)
    if parent.state != "complete":
        raise UserError(f"{parent.reason} The same command tries those again.")


def _plans(base: Recipe, sweeps: Sequence[Override]) -> Iterator[Plan]:
    store = Store(create=False)
    searched = [
        f"{o.key_or_group}=choice({','.join(o.sweep_string_iterator())})"
        if o.value_type is ValueType.GLOB_CHOICE_SWEEP
        else str(o.input_line)
        for o in sweeps
        if o.key_or_group not in _ONE_STUDY_EACH
    ]
    for point, recipe in _points(base, [o for o in sweeps if o.key_or_group in _ONE_STUDY_EACH]):
        plan = make_plan(store, recipe, searched)
        if plan.search.name:
            plan = replace(plan, name="-".join([plan.name, *(p.replace("=", "-") for p in point)]))
        yield plan


def _run_studies(
    plans: Sequence[Plan], started: float, arguments: Sequence[str], launcher: Launcher | None
) -> None:
    """A study that fails does not keep the others from running."""
    if launcher:
        for plan in plans:
            launcher.check(plan.search.storage)
    errors = []
    for plan in plans:
        try:
            summary.print_study(run_plan(plan, started, arguments, launcher))
        except UserError as error:
            errors.append(f"{plan.name}: {error}" if len(plans) > 1 else str(error))
        started = time.time()
    if errors:
        raise UserError("\n".join(errors))
