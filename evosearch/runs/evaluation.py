"""Plays a trained policy in Gymnasium, on episodes that had no part in training or in the test."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from evosearch.config import overrides as hydra_overrides
from evosearch.core.arrays import Doubles
from evosearch.core.intervals import Interval, episode_interval
from evosearch.core.seeds import EpisodeSet, derive, episode_seeds
from evosearch.errors import UserError
from evosearch.policies.saved import SavedPolicy
from evosearch.provenance import versions
from evosearch.reporting.video import check_path, frames, write_video
from evosearch.results.training import Result
from evosearch.runs.reproduction import Original, holds_secret, overridden
from evosearch.settings.base import Section
from evosearch.settings.keys import flatten, simplified, without
from evosearch.settings.run import Settings
from evosearch.tracking.errors import disk_errors
from evosearch.training import experiment

_KEYS = ("env", "seed", "test", "workers")


@dataclass(frozen=True)
class Evaluation:
    """One policy's scores. Its intervals are over episodes, and say nothing of other trainings."""

    env: str
    mean: float
    """Of the returns that are finite."""
    low: float
    high: float
    """The ends of the mean's 95% interval. One episode leaves them infinite."""
    returns: Doubles = field(repr=False, compare=False)
    metrics: dict[str, Interval]
    """The mean of each of `env.metrics`, with its interval."""
    test_return: float | None
    """What the policy scored in its test."""
    env_changes: list[str]
    """How the env's code, data or packages have changed since then."""

    @property
    def finite_returns(self) -> Doubles:
        return self.returns[np.isfinite(self.returns)]

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as `evaluate --json` prints it."""
        finite = self.finite_returns
        spread = {name: getattr(finite, name) for name in ("std", "min", "max")}
        return {
            "env": self.env,
            "episodes": len(self.returns),
            "not_finite": len(self.returns) - len(finite),
            **_ends(self),
            **{name: float(of()) if len(finite) else None for name, of in spread.items()},
            "metrics": {name: _ends(interval) for name, interval in self.metrics.items()},
            "test_return": self.test_return,
            "env_changes": self.env_changes,
            "returns": self.returns.tolist(),
        }


def _ends(estimate: Evaluation | Interval) -> dict[str, float]:
    return {"mean": estimate.mean, "low": estimate.low, "high": estimate.high}


def evaluate(
    source: Original | Result,
    overrides: Sequence[str] = (),
    values: Mapping[str, Any] = {},
    folders: Sequence[str] = (),
    *,
    episodes: int | None = None,
    video: Path | None = None,
    trust_source: bool = False,
) -> Evaluation:
    """`overrides`, `values` and `folders` are a recipe's. `video` films the first episode."""
    if episodes is not None and (not isinstance(episodes, Integral) or episodes < 1):
        raise UserError(f"episodes should be a whole number of at least 1, not {episodes!r}.")
    original = source if isinstance(source, Original) else None
    result = source.result if isinstance(source, Original) else source
    settings = _settings(result.settings, overrides, values, folders)
    if episodes:
        settings = settings.replace({"test.episodes": int(episodes)})
    # The network is built from these settings, since they have its secrets.
    policy, seed = (
        replace(result.policy, settings=settings.policy),
        derive(settings.seed, "evaluate"),
    )
    video = video and video.absolute()  # Stored data brings its own working directory.
    with original.code(trust_source) if original else nullcontext():
        if video:  # First, so that a bad name or an env that cannot render costs no episodes.
            _film(settings, policy, seed, video)
        outcome = experiment.evaluate_episodes(settings, policy, settings.test.episodes, seed)
        changes = _env_changes(original, settings) if original else []
    return Evaluation(
        env=settings.env_of(EpisodeSet.TEST).name,
        **_ends(episode_interval(outcome.returns)),
        returns=outcome.returns,
        metrics={name: episode_interval(each) for name, each in outcome.metrics.items()},
        test_return=result.saved_repeat.test_return,
        env_changes=changes,
    )


def _settings(
    trained: Settings, overrides: Sequence[str], values: Mapping[str, Any], folders: Sequence[str]
) -> Settings:
    """Only the test env is played, so the other sets' secrets are not needed."""
    typed = {o.key_or_group: o.value() for o in hydra_overrides.parse(overrides)} | dict(values)
    for key in typed:
        if key.partition(".")[0] not in _KEYS and not holds_secret(trained, key):
            raise UserError(
                f"{key} has no effect on a trained policy. evaluate takes env, env.*, seed, "
                "test.* and workers; reproduce trains again with other settings."
            )
    stored = trained.without_options_of(EpisodeSet.TRAIN, EpisodeSet.VALIDATION)
    # What is typed now must take effect, and a stored test.kwargs would hide it.
    kwargs = without(stored.test.kwargs, flatten(typed), prefix="env.kwargs.")
    stored = stored.replace({"test.kwargs": kwargs})
    settings: Settings = _with_objects(overridden(stored, overrides, folders, values), stored)
    return settings


def _with_objects(new: Any, old: Any) -> Any:
    """Hydra passes on only the names of the functions and objects that a run in memory holds."""
    if isinstance(new, Section):
        kept = {name: _with_objects(value, getattr(old, name, None)) for name, value in new}
        return new.model_copy(update=kept)
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: _with_objects(value, old.get(key)) for key, value in new.items()}
    return old if type(new) in (str, list) and new == simplified(old) else new


def _env_changes(original: Original, settings: Settings) -> list[str]:
    """How the env has changed, unless these settings ask for another."""
    stored = original.result.settings
    if settings.env != stored.env or not settings.test.has_options_of(stored.test):
        return []
    beside_the_env = stored.set_keys, stored.env.compiled, stored.de.target, stored.nes.target
    changes = versions.task_changes if any(beside_the_env) else versions.env_changes
    return changes(original.folder, settings)


def _film(settings: Settings, policy: SavedPolicy, seed: int, path: Path) -> None:
    check_path(path)
    (first,) = episode_seeds(seed, EpisodeSet.TEST, 1)
    pictures = frames(settings.env_of(EpisodeSet.TEST), policy, int(first))
    with disk_errors(path):
        write_video(pictures, path)
