"""`hydra.sweeper`, as people write it for Hydra's own sweepers, turned into our overrides."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, cast

from hydra.core.override_parser.types import Override, RangeSweep
from omegaconf import DictConfig, OmegaConf

from evosearch.config.errors import no_equivalent, short_errors
from evosearch.config.overrides import parse, written
from evosearch.errors import UserError
from evosearch.settings.keys import flatten

_RENAMED = {"n_trials": "search.trials", "study_name": "search.name", "storage": "search.storage"}
_SAMPLERS = {
    f"optuna.samplers.{theirs}Sampler": theirs.lower()
    for theirs in ("TPE", "GP", "CmaEs", "Random", "Grid")
}


def is_optuna(config: DictConfig) -> bool:
    return bool(config.hydra.runtime.choices.get("hydra/sweeper") == "optuna")


def sweeper_overrides(config: DictConfig, typed: Sequence[Override]) -> list[Override]:
    """What the block asks for, but for the keys that are `typed`."""
    with short_errors():
        block = cast(dict[str, Any], OmegaConf.to_container(config.hydra.sweeper, resolve=True))
    # What may hold a secret is left for the job to resolve, which keeps track of where it is from.
    raw = cast(dict[str, Any], OmegaConf.to_container(config.hydra.sweeper))
    params = block.pop("params", None) or {}
    if not isinstance(params, Mapping):
        raise UserError("hydra.sweeper.params takes lines such as `nes.sigma: interval(0.1, 0.5)`.")
    texts = flatten(raw["params"]) if isinstance(raw.get("params"), Mapping) else {}
    overrides = parse(_param(key, x, texts.get(key, x)) for key, x in flatten(params).items())
    settings = flatten(block) | {"storage": raw.get("storage")}
    settings = {key: value for key, value in settings.items() if value not in (None, {})}
    if is_optuna(config) and settings.get("sampler._target_") != "optuna.samplers.GridSampler":
        overrides = [_with_its_stop(override) for override in overrides]
    given = {override.key_or_group for override in typed}
    if "sampler.seed" in settings and "seed" not in given:
        _check_seeds(config, settings["sampler.seed"])
    overrides += parse(_lines(settings, is_optuna(config)))
    return [override for override in overrides if override.key_or_group not in given]


def _param(key: str, resolved: Any, raw: Any) -> str:
    value = resolved if re.search(r"(interval|range)\(", str(resolved)) else raw
    return f"{key}={value if isinstance(value, str) else written(value)}"


def _check_seeds(config: DictConfig, samplers: object) -> None:
    """One seed decides the whole study, and 0 is only its default."""
    with short_errors():
        if str(config.seed) not in ("0", str(samplers)):
            raise UserError(
                f"hydra.sweeper.sampler.seed={samplers} differs from seed={config.seed}, which "
                "seeds the sampler too. Keep one of them."
            )


def _lines(settings: Mapping[str, Any], is_optuna: bool) -> Iterator[str]:
    for key, value in settings.items():
        match key, value:
            case (("_target_" | "_recursive_" | "sampler._partial_"), _):
                pass
            case _ if not is_optuna:
                raise UserError(no_equivalent(f"hydra.sweeper.{key}"))
            case "direction", "maximize" | ["maximize"]:
                pass
            case "direction", _:
                raise UserError(
                    f"hydra.sweeper.direction={value} has no equivalent here: a search maximizes "
                    "the return. For a second objective, see search.objective=pareto."
                )
            case "n_jobs", _:
                yield f"workers={'auto' if value == -1 else written(value)}"
            case "sampler.seed", _:
                yield f"seed={written(value)}"
            case "sampler._target_", str():
                yield f"search.sampler={_SAMPLERS.get(value, value)}"
            case _ if key in _RENAMED:
                yield f"{_RENAMED[key]}={written(value)}"
            case _:
                raise UserError(no_equivalent(f"hydra.sweeper.{key}"))


def _with_its_stop(override: Override) -> Override:
    """Hydra's Optuna sweeper draws the stop of a range too, unlike the rest of Hydra."""
    sweep = override.value()
    if not isinstance(sweep, RangeSweep) or sweep.shuffle or sweep.tags or not sweep.step > 0:
        return override
    start, stop, step = (Decimal(str(bound)) for bound in (sweep.start, sweep.stop, sweep.step))
    if not math.isfinite(stop - start) or (stop - start) % step:
        return override
    return parse([f"{override.get_key_element()}=range({start},{stop + step},{step})"])[0]
