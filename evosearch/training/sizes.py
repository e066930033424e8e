"""The rule behind `auto` sizes, and the refusal of a budget that is too small."""

import math
from operator import attrgetter

from evosearch.config.strategies import with_declared_defaults
from evosearch.core.seeds import EpisodeSet
from evosearch.envs.description import describe, random_episode_lengths
from evosearch.errors import UserError
from evosearch.settings.run import Settings
from evosearch.strategies.catalogue import settings_for

_FEWEST_EPISODES = 16  # three generations of four, a warm-up and two validations
_MOST_GROWTH = 50  # of an episode's length, from random actions to a trained policy
_USUAL_WEIGHTS = 200
_LANES = 16
_FEWEST_MEMBERS = {"de": 6, "nes": 4}
_FOR_GENERATIONS = {
    "de.population_size": 32,
    "nes.population_size": 96,
    "nes.starts": 2,
    "nes.momentum": 0.85,
    "nes.rank_share": 1.0,
    "validation.episodes": 64,
    "l2_decay": 0.06,
}
AUTO = tuple(_FOR_GENERATIONS)
"""The keys that this rule decides."""


def auto_sizes(episodes: float, weights: int) -> dict[str, float]:
    """For a budget that buys this many episodes.

    A larger population finds a better direction and a smaller one takes more steps, so both grow
    with the budget. A short training must follow each generation at once, where a long one gains
    by averaging over many, and has time to race several starts. Decay adds up over the generations,
    so a long training needs less of it.
    """
    members = max(min(episodes / 16, 8), 0.3 * math.sqrt(episodes), episodes / 350)
    members *= (weights / _USUAL_WEIGHTS) ** 0.15
    patience = min(max(math.log10(episodes / 3_000), 0), 1)
    is_short = episodes < 4_000
    return {
        "de.population_size": _rounded(members, _FEWEST_MEMBERS["de"], 32),
        "nes.population_size": _rounded(members, _FEWEST_MEMBERS["nes"], 128),
        "nes.starts": 1 if is_short else 4,
        "nes.momentum": round(0.35 + 0.5 * patience, 2),
        "nes.rank_share": round(0.4 + 0.6 * patience, 1),
        "validation.episodes": _rounded(0.5 * math.sqrt(episodes), 2, 128),
        "l2_decay": 0.06 if is_short else 0.035,
    }


def with_sizes(settings: Settings, weights: int) -> Settings:
    """The settings as a run stores them: with a number in place of each `auto` size, and a value
    for every key that its strategies declare."""
    settings = _without_auto(with_declared_defaults(settings), weights)
    for section in settings.de, settings.nes:
        settings_for(section, settings.l2_decay)  # Only now can its class check the values.
    return settings


def _without_auto(settings: Settings, weights: int) -> Settings:
    if not (keys := [key for key in AUTO if attrgetter(key)(settings) == "auto"]):
        return settings
    sizes = _FOR_GENERATIONS
    if not settings.budget.generations:
        episodes = settings.budget.steps / _typical_length(settings)
        sizes = auto_sizes(episodes, weights)
        for phase, least in _FEWEST_MEMBERS.items():  # Members may play several episodes each.
            key, each = f"{phase}.population_size", getattr(settings, phase).episodes
            sizes[key] = min(sizes[key], max(int(episodes / each / 4), least))
    return settings.replace({key: sizes[key] for key in keys})


def shortened(settings: Settings, share: float) -> Settings:
    """With that share of the budget, or with as little more as can still be trained on."""
    budget = settings.budget
    if share == 1:
        return settings
    steps = max(round(share * budget.steps), min(_workable_budget(settings), budget.steps))
    generations = budget.generations and max(round(share * budget.generations), 1)
    return settings.replace({"budget.steps": steps, "budget.generations": generations})


def require_budget(settings: Settings) -> None:
    if not settings.budget.limits_steps:
        return
    phase, episodes = _generation(settings)
    steps, env = settings.budget.steps, describe(settings.env_of(EpisodeSet.TRAIN))
    fewest = max(_FEWEST_EPISODES, episodes)
    if steps >= fewest * env.max_steps or steps >= fewest * _random_length(settings):
        return  # The first of these spares most runs a measurement.
    reason, remedy = f"learning takes at least {_FEWEST_EPISODES} of them", ""
    if episodes > _FEWEST_EPISODES:
        reason = f"one generation has {episodes:,} of them"
        remedy = f", or lower {phase}.population_size or {phase}.episodes"
    raise UserError(
        f"budget.steps={steps} is too small to learn anything: an episode of {settings.env.name} "
        f"lasts about {_random_length(settings):,.0f} steps, and {reason}. Set budget.steps="
        f"{_workable_budget(settings)} or more{remedy}. Most tasks need a thousand episodes."
    )


def _workable_budget(settings: Settings) -> int:
    """The steps for a few generations, with the warm-up and validations around them."""
    if not settings.budget.limits_steps:
        return 1
    return math.ceil(max(_FEWEST_EPISODES, 4 * _generation(settings)[1]) * _random_length(settings))


def _generation(settings: Settings) -> tuple[str, int]:
    """The phase that ends the training, and the episodes in one of its generations."""
    phase, section = ("de", settings.de) if settings.switchover == 1 else ("nes", settings.nes)
    members = (
        _FEWEST_MEMBERS[phase] if section.population_size == "auto" else section.population_size
    )
    return phase, members * section.episodes


def _random_length(settings: Settings) -> float:
    lengths = _lengths(settings)
    return sum(lengths) / len(lengths)


def _typical_length(settings: Settings) -> float:
    """Episodes that end early under random actions grow as the policy learns to survive."""
    start = _random_length(settings)
    if len(set(_lengths(settings))) == 1:
        return start
    limit = describe(settings.env_of(EpisodeSet.TRAIN)).max_steps
    end = min(limit, settings.train.max_episode_steps or limit, _MOST_GROWTH * start)
    return math.sqrt(start * end)


def _lengths(settings: Settings) -> list[int]:
    lengths = random_episode_lengths(settings.env_of(EpisodeSet.TRAIN))
    return [min(length, settings.train.max_episode_steps or length) for length in lengths]


def _rounded(size: float, least: int, most: int) -> int:
    """To whole pairs, and for larger sizes to the episodes that a compiled task plays at once."""
    unit = _LANES if size >= _LANES else 2
    return min(max(unit * round(size / unit), least), most)
