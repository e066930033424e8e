"""Reading what an env returns, with a short error wherever it breaks Gymnasium's interface."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from evosearch.errors import UserError
from evosearch.policies.spaces import Space

OLD_GYM = (
    "That is the interface of the old gym package. Port the env to Gymnasium, or wrap it with "
    "shimmy (GymV21CompatibilityV0, or GymV26CompatibilityV0 for gym 0.26)."
)
_OLD_GYM_ERRORS = {
    r"reset\(\) got an unexpected keyword argument '(seed|options)'": (
        "The env's reset does not take seed and options."
    ),
    r"not enough values to unpack \(expected 5, got 4\)": (
        "The env's step returns four values, not five."
    ),
    r"Gym is incompatible with Gymnasium": "The env is a gym.Env, not a gymnasium.Env.",
}

_BITS = frozenset((0, 1))

Flat = NDArray[Any]
_Reader = Callable[[Any], Flat]


@contextmanager
def naming_old_gym() -> Iterator[None]:
    """The old interface may first fail inside one of Gymnasium's wrappers."""
    try:
        yield
    except (TypeError, ValueError) as error:
        for pattern, fault in _OLD_GYM_ERRORS.items():
            if re.search(pattern, str(error)):
                raise UserError(f"{fault} {OLD_GYM}") from None
        raise


class Contract:
    """Observations come out flat, with the values that `gymnasium.spaces.flatten` gives."""

    def __init__(self, space: Space) -> None:
        self.info: Any = None
        """That of the last reset or step that it read."""
        self._read = _reader(space, "observation", nested=False)
        self._box = (space.shape, space.dtype) if isinstance(space, spaces.Box) else None

    def reset(self, env: gymnasium.Env[Any, Any], seed: int) -> Flat:
        start = env.reset(seed=seed)
        if not (isinstance(start, tuple) and len(start) == 2 and isinstance(start[1], dict)):
            raise UserError(
                f"The env's reset must return (observation, info), not {_show(start)}. {OLD_GYM}"
            )
        observation, self.info = start
        if type(observation) is np.ndarray and (observation.shape, observation.dtype) == self._box:
            return observation.ravel()
        return self.observation(observation, 0)

    def step(self, returned: Any, step: int) -> tuple[Flat, float, bool]:
        """The observation, the reward and whether the episode ended. Steps count from 1."""
        count = len(returned) if isinstance(returned, tuple | list) else None
        if count != 5:
            raise UserError(
                f"At step {step}, the env returned {_show(returned)}, not (observation, reward, "
                f"terminated, truncated, info).{f' {OLD_GYM}' if count == 4 else ''}"
            )
        observation, reward, terminated, truncated, self.info = returned
        try:
            number = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        except (TypeError, ValueError, RuntimeError):  # Torch raises the last.
            raise UserError(
                f"At step {step}, the env's reward should be one number, not {_show(reward)}."
            ) from None
        try:
            ended = bool(terminated or truncated)
        except (ValueError, RuntimeError):
            raise UserError(
                f"At step {step}, the env's terminated and truncated should be one boolean each, "
                f"not {_show(terminated)} and {_show(truncated)}."
            ) from None
        return self.observation(observation, step), number, ended

    def observation(self, observation: Any, step: int) -> Flat:
        try:
            return self._read(observation)
        except _MisfitError as misfit:
            when = f"At step {step}" if step else "At reset (step 0)"
            raise UserError(f"{when}, the env's {misfit}") from None


class _MisfitError(Exception):
    def __init__(self, key: str, value: Any, space: Space) -> None:
        shape = f", of shape {value.shape}" if isinstance(value, np.ndarray) else ""
        super().__init__(f"{key} is {_show(value)}{shape}, which does not fit {_show(space)}.")


def _reader(space: Space, key: str, *, nested: bool = True) -> _Reader:
    """Checks and flattens in one pass, which takes less time than Gymnasium's `flatten` alone."""
    flatten = _flattener(space, key, nested)

    def read(value: Any) -> Flat:
        try:
            flat = flatten(value)
        except (TypeError, ValueError, LookupError, OverflowError):
            flat = None
        if flat is None:
            raise _MisfitError(key, value, space)
        return flat

    return read


def _flattener(space: Space, key: str, nested: bool) -> Callable[[Any], Flat | None]:
    """Its function gives None, or raises, for a value that is not in the space."""
    if isinstance(space, spaces.Dict):
        named = [(name, _reader(part, f"{key}[{name!r}]")) for name, part in space.items()]

        def flatten_dict(value: Any) -> Flat:
            for name, _ in named:
                if name not in value:
                    raise _MisfitError(f"{key}, with no key {name!r},", value, space)
            return np.concatenate([read(value[name]) for name, read in named])

        return flatten_dict

    if isinstance(space, spaces.Tuple):
        parts = [_reader(part, f"{key}[{index}]") for index, part in enumerate(space)]
        return lambda value: np.concatenate([r(v) for r, v in zip(parts, value, strict=True)])

    if isinstance(space, spaces.Discrete):
        size, start, dtype = int(space.n), int(space.start), space.dtype

        def one_hot(value: Any) -> Flat | None:
            index = int(value.item() if isinstance(value, np.ndarray) else value)
            if index != value or not start <= index < start + size:
                return None
            flat = np.zeros(size, dtype)
            flat[index - start] = 1
            return flat

        return one_hot

    if isinstance(space, spaces.MultiDiscrete):
        sizes, starts = space.nvec.ravel().astype(np.int64), space.start.ravel().astype(np.int64)
        offsets, total = sizes.cumsum() - sizes, int(sizes.sum())

        def one_hots(value: Any) -> Flat | None:
            choices = np.asarray(value)
            indices = (choices.ravel() - starts).astype(np.int64)
            wrong = (indices < 0) | (indices >= sizes) | (indices + starts != choices.ravel())
            if choices.shape != space.shape or np.count_nonzero(wrong):
                return None
            flat = np.zeros(total, space.dtype)
            flat[offsets + indices] = 1
            return flat

        return one_hots

    if isinstance(space, spaces.Box | spaces.MultiBinary):
        shape, dtype, is_binary = space.shape, space.dtype, isinstance(space, spaces.MultiBinary)
        is_single = nested and spaces.flatdim(space) == 1  # Such a part is often a bare number.

        def ravel(value: Any) -> Flat | None:
            array = np.asarray(value)
            if array.dtype is dtype and array.shape == shape and not is_binary:
                return array.ravel()
            if array.shape != shape and not (is_single and array.size == 1):
                return None
            if array.dtype.kind not in "biuf":
                array = np.array([float(item) for item in array.flat])
            if is_binary and not _BITS.issuperset(array.ravel().tolist()):
                return None
            return array.astype(dtype, copy=False).ravel() if nested else array.ravel()

        return ravel

    return lambda value: np.asarray(spaces.flatten(space, value)) if value in space else None


def _show(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 100 else f"{text[:97]}..."
