"""What a search may vary: Hydra's sweep syntax, turned into Optuna's distributions."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, RangeSweep
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from evosearch.config.limits import MAX_CHOICES
from evosearch.config.overrides import choices, parse, written
from evosearch.config.resolving import has_interpolations
from evosearch.errors import UserError
from evosearch.settings.keys import flatten
from evosearch.settings.secrets import has_secret
from evosearch.tuning.cube import Cube

Numeric = FloatDistribution | IntDistribution

_SWITCHOVER_STEPS = 10
_DIGITS = 12
_EXAMPLES = "interval(0.1,0.5), tag(log,interval(1e-4,0.1)), range(16,65,16) or choice(a,b)"


@dataclass(frozen=True)
class Dimension:
    key: str
    text: str
    distribution: Numeric | CategoricalDistribution
    options: tuple[Any, ...] = ()
    """The values of a choice. Optuna knows a list or a mapping by its JSON."""

    def value(self, sampled: Any) -> Any:
        """The setting for what Optuna drew."""
        if self.options:
            return self.options[int(self.distribution.to_internal_repr(sampled))]
        assert isinstance(self.distribution, Numeric)
        # Three steps of 0.1 are 0.3, not 0.30000000000000004.
        return round(sampled, _DIGITS) if self.distribution.step else sampled

    def holds(self, value: Any) -> bool:
        if isinstance(self.distribution, CategoricalDistribution):
            return value in self.options
        low, high, step = self.distribution.low, self.distribution.high, self.distribution.step
        if not isinstance(value, int | float) or not low <= value <= high:
            return False
        return step is None or abs(math.remainder((value - low) / step, 1)) < 1e-9

    def at(self, position: float) -> Any:
        """The value at a position from 0 to 1."""
        if count := self.count:
            return self.nth(min(int(position * count), count - 1))
        assert isinstance(self.distribution, Numeric)
        low, high = self.distribution.low, self.distribution.high
        if self.distribution.log:
            value = low * (high / low) ** position
        else:
            value = low + (high - low) * position
        value = min(max(value, low), high)
        return round(value) if isinstance(self.distribution, IntDistribution) else value

    @property
    def count(self) -> int | None:
        """How many evenly spaced values there are; None for a continuous or log scale."""
        if isinstance(self.distribution, CategoricalDistribution):
            return len(self.options)
        if self.distribution.log or self.distribution.step is None:
            return None
        return round((self.distribution.high - self.distribution.low) / self.distribution.step) + 1

    def nth(self, index: int) -> Any:
        if isinstance(self.distribution, CategoricalDistribution):
            return self.options[index]
        return self.value(self.distribution.low + index * (self.distribution.step or 0))

    @property
    def extremes(self) -> Sequence[Any]:
        """Values that are enough to tell whether the whole range is valid."""
        return self.options or (self.at(0), self.at(1), self.at(1 / math.e))


@dataclass(frozen=True)
class Space:
    dimensions: dict[str, Dimension]

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self.dimensions.values())

    @property
    def texts(self) -> dict[str, str]:
        return {dimension.key: dimension.text for dimension in self}

    def for_optuna(self, params: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Parameters and distributions. A literal value outside the space is left out."""
        held = [d for d in self if d.key in params and d.holds(params[d.key])]
        return {d.key: _label(params[d.key]) for d in held}, {d.key: d.distribution for d in held}

    def nearest(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """As Optuna's parameters, with each number outside its range moved into it."""
        numbers = {
            d.key: d.distribution
            for d in self
            if not d.options and isinstance(params.get(d.key), int | float)
            if not d.holds(params[d.key])
        }
        cube = Cube(numbers)
        return self.for_optuna(params)[0] | cube.params(cube.point(params))

    def outside(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The values that are not in the space, such as those of an enqueued trial."""
        held = self.for_optuna(params)[0]
        return {key: value for key, value in params.items() if key not in held}


def read_space(entries: Mapping[str, Any], sweeps: Sequence[str] = ()) -> Space:
    """`search.space`, then the command line's sweeps over it. A null takes a key out."""
    for key, entry in flatten(entries).items():
        if isinstance(entry, tuple):
            raise UserError(
                f"search.space.{key}={entry} could be bounds or choices. "
                "Write 'interval(low, high)' for bounds, or a list for choices."
            )
    dimensions = [
        _listed(key, entry) if isinstance(entry, list) else _swept(f"{key}={entry}")
        for key, entry in flatten(entries).items()
        if entry is not None
    ]
    return Space({dimension.key: dimension for dimension in (*dimensions, *map(_swept, sweeps))})


def _label(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value


def _listed(key: str, options: Sequence[Any]) -> Dimension:
    if len(options) > MAX_CHOICES:
        raise UserError(f"{key} has too many choices: the limit is {MAX_CHOICES:,}. Use range().")
    if has_secret(options, (*key.split("."),)) or has_interpolations(options):
        raise UserError(
            f"{key} cannot be searched over secrets or interpolations, since every trial stores "
            "its choice. Write the values out, or compare them in a grid."
        )
    distinct = {_label(option): option for option in options}
    if not distinct:
        raise UserError(f"{key} has nothing to choose from. Give it at least one value.")
    text = ",".join(map(written, distinct.values()))
    if len(distinct) == 1:  # a lone value is no sweep
        text = f"choice({text})"
    distribution = CategoricalDistribution(list(distinct))
    return Dimension(key, text, distribution, (*distinct.values(),))


def _swept(line: str) -> Dimension:
    (override,) = parse([line])
    key, sweep = override.key_or_group, override.value()
    if not isinstance(sweep, ChoiceSweep | RangeSweep | IntervalSweep):
        raise UserError(f"{line} is not a range to search. Write one like {_EXAMPLES}.")
    if unknown := sweep.tags - {"log"}:
        raise UserError(f"{line}: unknown tag '{min(unknown)}'. The only tag is 'log'.")
    if isinstance(sweep, ChoiceSweep):
        if sweep.tags:
            raise UserError(f"{line}: a choice has no scale. Remove the tag, or use interval().")
        return _listed(key, choices(override))
    log = "log" in sweep.tags
    if isinstance(sweep, RangeSweep):
        distribution = _range(line, sweep, log)
    else:
        distribution = _interval(line, sweep.start, sweep.end, log, stepped=key == "switchover")
    text = line.partition("=")[2].replace(" ", "")
    return Dimension(key, text, distribution)


def _interval(line: str, low: Any, high: Any, log: bool, *, stepped: bool = False) -> Numeric:
    if not -math.inf < low < high < math.inf:
        raise UserError(f"{line}: the bounds must be finite, with the lower one first.")
    if log and low <= 0:
        raise UserError(f"{line}: a log scale needs bounds above 0.")
    if isinstance(low, int):
        return IntDistribution(low, high, log=log)
    if stepped and not log:  # so that the ends, NES alone and DE alone, really occur
        step = (_decimal(high) - _decimal(low)) / _SWITCHOVER_STEPS
        return FloatDistribution(low, high, step=float(step))
    return FloatDistribution(low, high, log=log)


def _range(line: str, sweep: RangeSweep, log: bool) -> Numeric:
    """As in Hydra, the stop is not included."""
    start, stop, step = bounds = sweep.start, sweep.stop, sweep.step
    assert start is not None
    assert stop is not None
    if not (-math.inf < start < stop < math.inf and 0 < step < math.inf):
        raise UserError(f"{line}: a range needs its lower bound first, and a step above 0.")
    whole = all(isinstance(bound, int) for bound in bounds)
    if log and not (whole and step == 1):
        raise UserError(f"{line}: a log scale cannot have a step. Use interval().")
    steps = math.ceil((_decimal(stop) - _decimal(start)) / _decimal(step)) - 1
    last = _decimal(start) + steps * _decimal(step)
    if log:
        return _interval(line, start, int(last), log)
    if whole:
        return IntDistribution(int(start), int(last), step=int(step))
    return FloatDistribution(start, float(last), step=step)


def _decimal(number: float) -> Decimal:
    return Decimal(str(number))
