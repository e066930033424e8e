"""What `-m` does: a grid without `search=`, and with it a study for each env and seed."""

import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import product

from hydra.core.override_parser.types import Override, Sweep, ValueType
from hydra.core.utils import env_override
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, flag_override

from evosearch.cluster.launchers import Launcher, launcher_of
from evosearch.config.compose import Recipe
from evosearch.config.hydra_internals import Callbacks
from evosearch.config.limits import MAX_POINTS, sweep_size
from evosearch.config.overrides import lines_of, parse, shown
from evosearch.config.sweeper import sweeper_overrides
from evosearch.errors import UserError
from evosearch.execution.job import JobHooks
from evosearch.reporting import summary
from evosearch.settings.keys import leaves
from evosearch.sweeps.callbacks import JobCallbacks
from evosearch.sweeps.grid import run_grid
from evosearch.sweeps.plan import Plan, make_plan
from evosearch.sweeps.search import run_plan
from evosearch.tracking.store import Store

_ONE_STUDY_EACH = ("env", "seed", "search")
_NEEDLESS_QUOTES = re.compile(r"^(init|search\.\w+)='([\w./-]+)'$")  # added by `parse`
_APPLIED_HERE = re.compile(r"[+~]*hydra[./](sweeper|callbacks|job\.env_)")
"""The overrides of Hydra's own that this file acts on. A launcher has no use for them."""

Points = Mapping[tuple[str, ...], Recipe]
"""Each recipe by the overrides that set it apart, as they may be shown."""


def run_sweep(context: HydraContext, config: DictConfig, arguments: Sequence[str]) -> None:
    started, typed = time.time(), parse(arguments)
    overrides = [*sweeper_overrides(config, typed), *typed]
    for override in overrides:
        override.config_loader = context.config_loader  # glob() lists a group's options
    sweeps = [override for override in overrides if override.is_sweep_override()]
    base = Recipe.from_hydra(config, lines_of(o for o in overrides if not o.is_sweep_override()))
    is_search = config.hydra.runtime.choices.get("search") or any(
        sweep.key_or_group == "search" for sweep in sweeps
    )
    listed = [o for o in sweeps if not is_search or o.key_or_group in _ONE_STUDY_EACH]
    points = dict(_points(base, listed, bool(is_search)))
    launcher = _launcher(context, config)

    def hooks(recipes: Mapping[str, Recipe]) -> JobHooks:
        return JobCallbacks(context.callbacks, recipes) if config.hydra.callbacks else JobHooks()

    with env_override(_shared_variables(points)):  # workers and launchers' jobs inherit them
        if is_search:
            # All are checked before the first one starts.
            plans = list(_plans(points, [sweep for sweep in sweeps if sweep not in listed]))
            files = [plan.search.save for plan in plans if plan.search.save]
            if len(set(files)) < len(files):
                raise UserError(
                    f"Several studies would save their winners as {files[0]}. Put what sets them "
                    "apart in search.save, such as ${env.name} or ${hydra:runtime.choices.search}."
                )
            studies = [(plan, hooks({"": plan.recipe})) for plan in plans]
            _run_studies(studies, started, _command(base, typed), launcher)
        else:
            recipes = {" ".join(point) or "run": recipe for point, recipe in points.items()}
            _run_grid(recipes, launcher, hooks(recipes))


def _points(
    base: Recipe, sweeps: Sequence[Override], is_search: bool
) -> Iterator[tuple[tuple[str, ...], Recipe]]:
    for sweep in sweeps:
        _check_listable(sweep, is_search)
    if (count := math.prod(map(sweep_size, sweeps))) > MAX_POINTS:
        raise UserError(
            f"The sweep has {count:,} points, and the limit is {MAX_POINTS:,}. "
            "List fewer values, or let a search draw from the ranges."
        )
    for number, point in enumerate(product(*map(_axis, sweeps))):
        numbering = f"hydra.job.num={number}", f"hydra.job.id={number}"
        overrides = (*base.overrides, *(line for line, _ in point), *numbering)
        yield tuple(name for _, name in point), replace(base, overrides=overrides)


def _check_listable(sweep: Override, is_search: bool) -> None:
    line, key = shown(sweep), sweep.key_or_group
    if sweep.is_interval_sweep() and key == "seed":
        each = "a study" if is_search else "a run"
        raise UserError(
            "The seed cannot be searched: the best one would only be the luckiest. "
            f"Give seed=0,1,2 for {each} on each, or repeats=N to train on more seeds."
        )
    if sweep.is_interval_sweep():
        advice = "" if is_search else ", or add search=custom to search only your own sweeps"
        raise UserError(
            f"{line} is a range to search, which a grid cannot list. Give values (a,b,c){advice}."
        )
    if isinstance(value := sweep.value(), Sweep) and value.tags:
        raise UserError(f"{line}: a list of values takes no tags.")
    if not sweep_size(sweep):
        raise UserError(f"{line} has no values.")


def _axis(sweep: Override) -> list[tuple[str, str]]:
    """Each value's override, and its name. A name with a secret left out gets a number."""
    lines = dict.fromkeys(f"{sweep.get_key_element()}={v}" for v in sweep.sweep_string_iterator())
    return [
        (line, line if shown(override) == override.input_line else f"{shown(override)}({number})")
        for number, (line, override) in enumerate(zip(lines, parse(lines), strict=True), 1)
    ]


def _shared_variables(points: Points) -> dict[str, str]:
    """One worker trains many points, so all of them must ask for the same environment."""
    first, *others = (recipe.env_set() for recipe in points.values())
    for other in others:
        if differing := first.items() ^ other.items():
            raise _not_shared(min(differing)[0])
    return first


def _not_shared(variable: str) -> UserError:
    return UserError(
        f"hydra.job.env_set.{variable} differs between the jobs of this sweep, which share their "
        "worker processes. Give it one value, or pass it in env.kwargs."
    )


def _launcher(context: HydraContext, config: DictConfig) -> Launcher | None:
    """A launcher's job is no run, so callbacks skip it. Its config goes to disk, so secrets do."""
    config = deepcopy(config)
    hydra = config.hydra
    with flag_override(hydra, "readonly", False):
        lines = [line for _, line in leaves(OmegaConf.to_container(hydra.overrides.hydra))]
        hydra.overrides.hydra = [line for line in lines if not _APPLIED_HERE.match(line)]
        hydra.sweeper, hydra.callbacks, hydra.job.env_set = {}, {}, {}
    return launcher_of(HydraContext(context.config_loader, Callbacks()), config)


def _command(base: Recipe, typed: Sequence[Override]) -> list[str]:
    """The arguments that run this sweep again."""
    flags = [f"--config-dir={folder}" for folder in base.folders]
    if base.config_name != "config":
        flags.append(f"--config-name={base.config_name}")
    hydras = parse(line for line in base.overrides if _APPLIED_HERE.match(line))
    return [*flags, "-m", *(_NEEDLESS_QUOTES.sub(r"\1=\2", shown(o)) for o in (*typed, *hydras))]


def _run_grid(recipes: Mapping[str, Recipe], launcher: Launcher | None, hooks: JobHooks) -> None:
    points = {name: recipe.settings() for name, recipe in recipes.items()}
    if launcher:
        launcher.check()
    parent, children = run_grid(points, launcher, hooks=hooks)
    summary.print_grid(parent, children)
    if parent.state != "complete":
        raise UserError(f"{parent.reason} The same command tries those again.")


def _plans(points: Points, sweeps: Sequence[Override]) -> Iterator[Plan]:
    store = Store(create=False)
    searched = [
        f"{o.key_or_group}=choice({','.join(o.sweep_string_iterator())})"
        if o.value_type is ValueType.GLOB_CHOICE_SWEEP
        else str(o.input_line)
        for o in sweeps
    ]
    for point, recipe in points.items():
        plan = make_plan(store, recipe, searched)
        if recipe.env_set():
            searched_keys = "|".join(map(re.escape, plan.search.space))
            for (name,), text in leaves(OmegaConf.to_container(recipe.config().hydra.job.env_set)):
                if re.search(rf"\{{({searched_keys})[.}}]", text):
                    raise _not_shared(name)
        if plan.search.name:
            plan = replace(plan, name="-".join([plan.name, *(p.replace("=", "-") for p in point)]))
        yield plan


def _run_studies(
    studies: Sequence[tuple[Plan, JobHooks]],
    started: float,
    arguments: Sequence[str],
    launcher: Launcher | None,
) -> None:
    """A study that fails does not keep the others from running."""
    if launcher:
        for plan, _ in studies:
            launcher.check(plan.search.storage)
    errors = []
    for plan, hooks in studies:
        try:
            summary.print_study(run_plan(plan, started, arguments, launcher, hooks=hooks))
        except UserError as error:
            errors.append(f"{plan.name}: {error}" if len(studies) > 1 else str(error))
        started = time.time()
    if errors:
        raise UserError("\n".join(errors))
