"""How much memory trainings need, and how many of them fit."""

from evosearch.core.machine import memory_bytes
from evosearch.errors import UserError
from evosearch.settings.run import Settings
from evosearch.strategies.catalogue import phases_in_use

_POPULATION_COPIES = 8  # parents, mutants, children and the temporaries between them
_BYTES_PER_EPISODE = 100
_MOST_TOGETHER = 768  # of the default population, some 70,000 episodes for a GPU's launch


def require_memory(settings: Settings, weights: int) -> None:
    keys, need = _greatest_need(settings, weights)
    if need > (memory := memory_bytes()):
        raise UserError(
            f"A population of policies with {weights:,} weights needs about {need / 1e9:,.1f} GB, "
            f"and this process may use {memory / 1e9:,.1f} GB. Lower {keys}, "
            "or use a smaller policy."
        )


def most_together(settings: Settings, weights: int) -> int:
    """How many such trainings may be under way at once, in half of the memory allowed."""
    fitting = memory_bytes() // 2 // _greatest_need(settings, weights)[1]
    return int(min(max(fitting, 1), _MOST_TOGETHER))


def _greatest_need(settings: Settings, weights: int) -> tuple[str, int]:
    """The keys that decide it, and its bytes."""
    member = 4 * weights * _POPULATION_COPIES
    needs = {
        f"{section.phase}.population_size or {section.phase}.episodes": int(section.population_size)
        * (member + 2 * section.episodes * _BYTES_PER_EPISODE)
        for section in phases_in_use(settings)
    }
    return max(needs.items(), key=lambda item: item[1])
