"""The strategy that a section of the settings names."""

import numpy as np

from evosearch.arrays import Floats
from evosearch.settings.algorithms import DESettings, NESSettings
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
    noise = rng.standard_normal((settings.population_size, centre.size), np.float32)
    noise[0] = 0
    return centre + settings.sigma * noise


def make_explorer(settings: DESettings, population: Floats, l2_decay: float) -> DE:
    """The section's own `l2_decay`, where it has one, replaces the one given."""
    decay = l2_decay if settings.l2_decay is None else settings.l2_decay
    return EXPLORERS[settings.name](settings, population, decay)


def make_refiner(settings: NESSettings, centre: Floats, l2_decay: float) -> Refiner:
    decay = l2_decay if settings.l2_decay is None else settings.l2_decay
    return REFINERS[settings.name](settings, centre, decay)
