"""The envs of `search.envs`, and the refusal of those that cannot share one setting."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from evosearch.config.compose import Recipe, env_key
from evosearch.errors import UserError
from evosearch.settings.search import SearchSettings
from evosearch.tuning.space import Space

Recipes = Mapping[str | None, Recipe]
"""By the env's name. A study without `search.envs` has one recipe, under None."""

_CHOOSES_AN_ENV = ("env", "env.id", "env.factory", "env.name")


def recipes_of(recipe: Recipe, search: SearchSettings, pins: Collection[str]) -> Recipes:
    if not search.envs:
        return {None: recipe}
    if chosen := [key for key in _CHOOSES_AN_ENV if key in pins]:
        raise UserError(f"search.envs chooses the envs, so {chosen[0]} cannot. Drop one of them.")
    if len(search.envs) < 2:
        raise UserError("search.envs takes two envs or more. For one, set env= or env.id=.")
    if search.objective == "pareto":
        raise UserError("search.objective=pareto counts steps, which search.envs cannot pool.")
    recipes: dict[str | None, Recipe] = {}
    for env in search.envs:
        with naming(env):
            own = replace(recipe, values={**recipe.values, env_key(env, recipe.folders): env})
            name = own.settings().env.name
        if name in recipes:
            raise UserError(f"search.envs has two envs named {name}. Each needs its own env.name.")
        recipes[name] = own
    return recipes


def require_same_defaults(recipes: Recipes, space: Space) -> None:
    """The first trial is the defaults, and must be one setting too."""
    flats = {env: recipe.settings().flat() for env, recipe in recipes.items()}
    (first, ours), *others = flats.items()
    for key in space.dimensions:
        shown = key if key in ours else f"{key}.name"  # that of a group's option
        for other, theirs in others:
            if ours.get(shown) != theirs.get(shown):
                raise UserError(
                    f"{first} and {other} cannot share {key}: their presets set it to "
                    f"{ours.get(shown)} and {theirs.get(shown)}. Take it out of the search or of "
                    "the presets."
                )


def joint_name(envs: Sequence[str]) -> str:
    return "+".join(envs) if len("+".join(envs)) <= 60 else f"{len(envs)}-envs"


@contextmanager
def naming(env: str | None) -> Iterator[None]:
    """Says which of the envs a refusal is about."""
    try:
        yield
    except UserError as error:
        if env is None:
            raise
        raise type(error)(f"On {env}, one of search.envs: {error}") from None
