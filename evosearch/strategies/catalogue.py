"""The strategy that a section of the settings names."""

import numpy as np

from evosearch.core.arrays import Floats
from evosearch.settings.algorithms import DESettings, NESSettings
from evosearch.settings.run import Settings
from evosearch.strategies.ars import ARS
from evosearch.strategies.base import Refiner
from evosearch.strategies.cma import CMAES
from evosearch.strategies.de import DE, MUTATIONS
from evosearch.strategies.es import ES
from evosearch.strategies.nes import NES
from evosearch.strategies.pgpe import PGPE
from evosearch.strategies.shade import SHADE
from evosearch.strategies.snes import SNES

EXPLORERS: dict[str, type[DE]] = {**dict.fromkeys(MUTATIONS, DE), "shade": SHADE}
REFINERS: dict[str, type[Refiner]] = {
    "nes": NES,
    "es": ES,
    "snes": SNES,
    "pgpe": PGPE,
    "ars": ARS,
    "cmaes": CMAES,
}


def scatter(centre: Floats, settings: DESettings, rng: np.random.Generator) -> Floats:
    """DE's first population. The centre is one of its members, so a good start is never lost."""
    noise = rng.standard_normal((int(settings.population_size), centre.size), np.float32)
    noise[0] = 0
    return centre + settings.sigma * noise


def make_explorer(settings: DESettings, population: Floats, l2_decay: float) -> DE:
    """The section's own `l2_decay`, where it has one, replaces the one given."""
    decay = l2_decay if settings.l2_decay is None else settings.l2_decay
    return EXPLORERS[settings.name](settings, population, decay)


def make_refiner(settings: NESSettings, centre: Floats, l2_decay: float) -> Refiner:
    decay = l2_decay if settings.l2_decay is None else settings.l2_decay
    return REFINERS[settings.name](settings, centre, decay)


_NES_ONLY = {"final_sigma_share", "final_rate_share", "rank_share"}
_IGNORED_BY = {
    "shade": {"mutation_factor", "crossover_probability"},
    "pgpe": {"final_sigma_share"},
    "es": _NES_ONLY,
    "snes": _NES_ONLY,
    "ars": _NES_ONLY,
    "cmaes": {"learning_rate", "l2_decay", "optimizer", "momentum", *_NES_ONLY},
}


def unused_keys(settings: Settings) -> set[str]:
    """The dotted keys, and the groups, that have no effect under these settings."""
    unused = {"l2_decay"}
    if (settings.nes.optimizer or REFINERS[settings.nes.name].usual_optimizer) == "sgd":
        unused.add("nes.momentum")
    if settings.policy.name not in ("mlp", "linear"):
        unused |= {"train.bias_scale", "train.action_scale"}
    if settings.policy.name != "mlp" or settings.policy.activation != "tanh":
        unused.add("train.sharpness")
    for phase, section, runs in (
        ("de", settings.de, settings.switchover > 0),
        ("nes", settings.nes, settings.switchover < 1),
    ):
        ignored = _IGNORED_BY.get(section.name, set()) if runs else set(type(section).model_fields)
        unused |= {f"{phase}.{key}" for key in ignored}
        if not runs:
            unused.add(phase)
        if "l2_decay" not in ignored and section.l2_decay is None:
            unused.discard("l2_decay")
    return unused
