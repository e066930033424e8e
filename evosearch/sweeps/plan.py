"""Everything about a search that is known before it starts. All refusals happen here."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

from evosearch.config.compose import Recipe
from evosearch.config.overrides import GROUPS, parse
from evosearch.core import seeds
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.policies.saved import SavedPolicy
from evosearch.provenance.identity import digest, env_identity, identity_of
from evosearch.provenance.own_code import module_files
from evosearch.provenance.versions import source_digest
from evosearch.rollout.backend import BACKENDS
from evosearch.runs import refs
from evosearch.runs.studies import find_study, study_of
from evosearch.runs.warm_start import pin_start
from evosearch.settings.keys import dotted, flatten, leaves, plain, suggestion
from evosearch.settings.run import Settings
from evosearch.settings.search import OBJECTIVES, SAMPLERS, SearchSettings
from evosearch.settings.secrets import has_secret
from evosearch.strategies.catalogue import unused_keys
from evosearch.sweeps.envs import Recipes, joint_name, naming, recipes_of, require_same_defaults
from evosearch.sweeps.winner_file import require_replaceable
from evosearch.tracking.store import Store
from evosearch.training import experiment
from evosearch.training.sizes import AUTO, shortened
from evosearch.tuning.objectives import Objective
from evosearch.tuning.own_sampler import OwnSampler
from evosearch.tuning.samplers import grid_points
from evosearch.tuning.scheduler import Scheduler
from evosearch.tuning.space import Space, read_space
from evosearch.tuning.trials import Params, Trial

_CHANGES_THE_TASK = "a trial would win by changing the task or how it is scored"
_UNSEARCHABLE = {
    **dict.fromkeys(("env", "budget", "repeats", "validation", "test"), _CHANGES_THE_TASK),
    **dict.fromkeys(("experiment", "init"), _CHANGES_THE_TASK),
    **dict.fromkeys(("seed", "backend", "workers", "search"), "all trials of a study share it"),
}
_WITHOUT_EFFECT = (
    "name",
    "trials",
    "timeout",
    "hang_timeout",
    "retries",
    "storage",
    "lease",
    "save",
)
_STRATEGIES = "de._target_", "nes._target_"
_INHERITED = 3
_WAVES, _START_UP_TRIALS = 4, 10
_REFERENCES = {"DE alone": 1.0, "NES alone": 0.0}


@dataclass(frozen=True)
class Plan:
    name: str
    recipe: Recipe
    settings: Settings
    search: SearchSettings
    scheduler: Scheduler
    start: SavedPolicy | None
    identity: dict[str, Any]
    """All that affects results."""
    envs: dict[str, "Plan"] = field(default_factory=dict)
    """Under `search.envs`, the plan for each. Then `recipe` and `settings` are the first's."""

    @property
    def parts(self) -> dict[str | None, "Plan"]:
        return dict(self.envs.items()) if self.envs else {None: self}

    @property
    def backends(self) -> set[str]:
        return {part.identity["backend"] for part in self.parts.values()}

    @property
    def size(self) -> int:
        """How many runs its trials have in all."""
        return self.search.trials * self.search.parts

    @property
    def objective(self) -> Objective:
        return Objective(self.search.objective, self.settings.env.threshold)

    @property
    def runs_at_once(self) -> int:
        """Those of as many trials as leave the sampler finished ones to learn from."""
        search = self.search
        if search.sampler in ("random", "grid"):
            return self.size
        return search.parts * min(search.trials, max(search.trials // _WAVES, _START_UP_TRIALS))

    @cached_property
    def repeats_on_gpu(self) -> int:
        """How many should share each launch: enough for every stage. 0 without a GPU."""
        if not all(BACKENDS[name].batches_trainings for name in self.backends):
            return 0
        tests = 2 * self.search.final_repeats * self.search.parts
        extremes = [{}, *({d.key: value} for d in self.scheduler.space for value in d.extremes)]
        cases = (part.recipe.settings(e) for part in self.parts.values() for e in extremes)
        return min(
            max(self.runs_at_once * self.settings.repeats, tests),
            *(experiment.Experiment(settings).most_together for settings in cases),
        )

    def trial_settings(self, trial: Trial) -> Settings:
        """Plain settings: a trial reproduces with no knowledge of its study."""
        settings = self.recipe.settings(trial.params)
        seed = seeds.derive(settings.seed, "trial", trial.number)
        return experiment.sized(shortened(settings, trial.share).replace({"seed": seed}))


def make_plan(store: Store, recipe: Recipe, sweeps: Sequence[str] = ()) -> Plan:
    if (search := recipe.search()) is None:
        raise UserError("A search needs a space to search: add search=hybrid.")
    if search.save:
        require_replaceable(search.save)
    pins = _pins(recipe)
    recipes, space = dict(recipes_of(recipe, search, pins)), _space(search, sweeps, pins)
    starts, identities = {}, {}
    for env, own in recipes.items():
        with naming(env):
            backend = _check_env(own, search, space)
            settings, starts[env] = pin_start(store, own.settings())
            recipes[env] = replace(own, values={**own.values, "init": settings.init})
            identity = identity_of(settings, backend, starts[env])
            identities[env] = identity | _identity_of_choices(own, space)
    require_same_defaults(recipes, space)

    envs = [env for env in recipes if env]
    scheduler = _scheduler(store, recipes, search.model_copy(update={"envs": envs}), space, pins)
    search, shared = scheduler.search, _identity_of_search(scheduler)
    parts = {
        env: Plan("", own, own.settings(), search, scheduler, starts[env], identities[env] | shared)
        for env, own in recipes.items()
    }
    plan = next(iter(parts.values()))
    if envs:
        each = {f"{key} on {env}": x for env in envs for key, x in identities[env].items()}
        plan = replace(plan, identity=each | shared, envs={env: parts[env] for env in envs})
    subject = joint_name(envs) if envs else plan.settings.env.name
    return replace(plan, name=search.name or f"{subject}-{digest(plan.identity)}")


def _scheduler(
    store: Store, recipes: Recipes, search: SearchSettings, space: Space, pins: set[str]
) -> Scheduler:
    """Its `search` has the space, the sampler and the number of trials as they are stored."""
    settings = next(iter(recipes.values())).settings()
    is_own = search.sampler not in SAMPLERS
    sampler = OwnSampler(search, space, settings.seed) if is_own else None
    on_all = partial(_effective_on_all, recipes, space)
    wishes = [
        *_references(settings, space, pins),
        *_enqueued(search, pins),
        *_inherited(store, search, pins),
    ]
    points = map(_queued, grid_points(space, settings.seed)) if search.sampler == "grid" else ()
    queue = _distinct(on_all, chain(wishes, points))
    queued = tuple(islice(queue, max(search.trials, len(wishes))))
    stored = {
        "space": space.texts,
        "sampler": sampler.name if sampler else search.sampler,
        "trials": min(search.trials, len(queued)) if search.sampler == "grid" else search.trials,
    }
    search = search.model_copy(update=stored)
    return Scheduler(search, space, settings.seed, queued, on_all, sampler)


def _identity_of_search(scheduler: Scheduler) -> dict[str, Any]:
    values = scheduler.search.flat().items()
    identity = {f"search.{key}": value for key, value in values if key not in _WITHOUT_EFFECT}
    if sampler := scheduler.own_sampler:
        source = sorted(path.read_text("utf-8") for path in module_files([sampler.name]))
        identity["your sampler's code and arguments"] = digest([source, sampler.digest])
    return identity


def _effective_on_all(recipes: Recipes, space: Space, params: Params) -> Params:
    """A key counts if it has an effect on any env. It stays `auto` if their sizes differ."""
    found: Params = {}
    for recipe in recipes.values():
        own = effective(recipe, space, params)
        found |= own | {k: "auto" for k in AUTO if k in own and found.get(k, own[k]) != own[k]}
    return found


def effective(recipe: Recipe, space: Space, params: Params) -> Params:
    """The searched and the given keys that have an effect, each with the value that it gets."""
    defaults = {
        dimension.key: option
        for dimension in space
        if dimension.key in GROUPS and dimension.key not in params
        for option in dimension.options
        if recipe.settings({dimension.key: option}) == recipe.settings()
    }
    params = defaults | params
    options = {key: value for key, value in params.items() if key in (*GROUPS, *_STRATEGIES)}
    # A linear policy, say, has no `policy.hidden`.
    gone = recipe.settings().flat().keys() - recipe.settings(options).flat().keys()
    params = _without(params, gone)
    given = recipe.settings(params)
    settings = experiment.sized(given)
    in_lists = {dotted(path): value for path, value in leaves(settings.tree())}
    flat, unused = in_lists | settings.flat(), unused_keys(settings)
    values = plain(params) | {k: flat[k] for k in (*space.dimensions, *params) if k in flat}
    # As one of a key's choices, `auto` would leave the space by becoming a number.
    listed = (dimension.key for dimension in space if dimension.holds("auto"))
    values |= {key: "auto" for key in listed if given.flat().get(key) == "auto"}
    return {key: value for key, value in values.items() if key not in unused}


def _identity_of_choices(recipe: Recipe, space: Space) -> dict[str, str]:
    """A choice of network, strategy or env options may bring code and data of its own."""
    identity = {}
    for dimension in space:
        may_bring_code = dimension.key.partition(".")[0] in ("policy", "train", "de", "nes")
        for option in dimension.options if may_bring_code else ():
            settings = recipe.settings({dimension.key: option})
            targets = settings.policy.target, settings.de.target, settings.nes.target
            is_own = any(targets) or settings.train.keys_in_use()
            if is_own and any(isinstance(value, str) for _, value in leaves(option)):
                parts = env_identity(settings), source_digest(settings)
                identity[f"code and data of {dimension.key}={option}"] = digest(parts)
    return identity


def _pins(recipe: Recipe) -> set[str]:
    return {override.key_or_group for override in parse(recipe.overrides)} | {
        *recipe.values,
        *flatten(recipe.values),
    }


def _space(search: SearchSettings, sweeps: Sequence[str], pins: set[str]) -> Space:
    written = {key: entry for key, entry in flatten(search.space).items() if key not in pins}
    space = read_space(written, sweeps)
    if not space.dimensions:
        raise UserError(
            "There is nothing to search: every key is pinned, or the space is empty. "
            "Add a sweep such as 'nes.sigma=interval(0.05,0.5)'."
        )
    return space


def _check_env(recipe: Recipe, search: SearchSettings, space: Space) -> str:
    """Refuses what this env cannot train with, and names its back end."""
    settings = recipe.settings()
    _check_objective(settings, search)
    backend, defaults = experiment.check(settings), flatten(settings.revealed())
    for dimension in space:
        if has_secret(defaults.get(dimension.key), (dimension.key,)):
            raise UserError(f"{dimension.key} holds a secret, so it cannot be searched.")
        for value in dimension.extremes:
            _check(recipe, {dimension.key: value}, f"search {dimension.key}={dimension.text}")
    for params in search.enqueue:
        _check(recipe, flatten(params), "use search.enqueue")
    return backend


def _check(recipe: Recipe, params: Params, purpose: str) -> None:
    for key in params:
        if reason := _UNSEARCHABLE.get(key.partition(".")[0]):
            raise UserError(f"{key} cannot be searched: {reason}. Give it one value.")
        if key in GROUPS and not isinstance(params[key], str):
            raise UserError(f"Cannot {purpose}: {key} is a group, so it takes names of options.")
    try:
        experiment.check(recipe.settings(params))
    except UserError as error:
        raise UserError(f"Cannot {purpose}: {error}") from None


def _check_objective(settings: Settings, search: SearchSettings) -> None:
    if (metric := search.metric) and metric not in settings.env.metrics:
        raise UserError(
            f"search.objective={metric} should be {', '.join(OBJECTIVES)}, or one of env.metrics."
            + (
                suggestion(metric, [*OBJECTIVES, *settings.env.metrics])
                or f" For a key of the env's info, add 'env.metrics=[{metric}]'."
            )
        )
    if search.objective != "pareto":
        return
    if settings.env.threshold is None:
        raise UserError("search.objective=pareto counts steps to a threshold: set env.threshold.")
    if search.sampler == "cmaes":
        raise UserError("search.sampler=cmaes has one objective. Use another for pareto.")


def _references(settings: Settings, space: Space, pins: set[str]) -> Iterator[Trial]:
    """A search that tunes DE alone or NES alone must not be won by the other."""
    yield _queued({}, "defaults")
    is_alone = settings.switchover in (0, 1) and "switchover" not in space.dimensions
    if not (is_alone or "switchover" in pins):
        yield from (_queued({"switchover": share}, name) for name, share in _REFERENCES.items())


def _enqueued(search: SearchSettings, pins: set[str]) -> Iterator[Trial]:
    for params in map(flatten, search.enqueue):
        if pinned := pins & params.keys():
            raise UserError(
                f"search.enqueue sets {min(pinned)}, which is pinned. Drop one of them."
            )
        yield _queued(params)


def _inherited(store: Store, search: SearchSettings, pins: set[str]) -> Iterator[Trial]:
    """The other study's winner and its best trials."""
    if search.from_study is None:
        return
    # A search that began from it must still resume once it has been deleted.
    name = search.from_study
    deleted = [] if find_study(store, name) else store.find(params={Tag.STUDY: name}, deleted=True)
    if (parent := deleted[-1] if deleted else refs.lookup(store, name)).role != "study":
        raise UserError(f"search.from takes a study, and {search.from_study} is a {parent.role}.")
    study = study_of(store, parent)
    complete = [trial for trial in study.trials if trial.state == "complete"]
    if not complete:
        raise UserError(f"search.from: study '{study.name}' has no complete trial yet.")
    complete.sort(key=lambda trial: math.inf if trial.expected is None else -trial.expected)
    winners = [selection.trial for selection in study.selections[-1:]]
    for trial in (*winners, *complete[:_INHERITED]):
        yield _queued(_without(trial.params, pins))


def _without(params: Mapping[str, Any], keys: set[str]) -> Params:
    return {key: value for key, value in params.items() if key not in keys}


def _queued(params: Params, reference: str | None = None) -> Trial:
    """It gets its number when its turn comes."""
    return Trial(-1, params, reference)


def _distinct(effective: Callable[[Params], Params], wishes: Iterable[Trial]) -> Iterator[Trial]:
    seen = set()
    for wish in wishes:
        trial = replace(wish, params=effective(wish.params))
        if trial.key not in seen:
            seen.add(trial.key)
            yield trial
