"""Using a finished run again: training it anew from its stored config, or loading its policy."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from evosearch.config import overrides as hydra_overrides
from evosearch.config.compose import Recipe, compose
from evosearch.core.intervals import Interval, finite_mean, mean_interval
from evosearch.core.tags import Tag
from evosearch.errors import UserError
from evosearch.policies.saved import SavedPolicy
from evosearch.provenance import versions
from evosearch.reporting import text
from evosearch.reporting.verdict import noise_of
from evosearch.results.records import RunRecord
from evosearch.results.training import Progress, Result
from evosearch.runs.plain import plain_run
from evosearch.runs.stored_env import stored_env
from evosearch.settings import secrets
from evosearch.settings.keys import dotted, leaves
from evosearch.settings.run import Settings
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store
from evosearch.training import experiment

OnProgress = Callable[[Progress], None] | None


@dataclass(frozen=True)
class Reproduction:
    original: Result
    again: Result
    differences: list[str]
    """What has changed since the original ran: versions, code, CPU."""
    noise: float | None = None

    @property
    def weights_match(self) -> bool:
        return self.again.policy.sha256 == self.original.policy.sha256

    @property
    def stored_interval(self) -> Interval:
        return mean_interval(_scores(self.original), self.noise)

    @property
    def score(self) -> float:
        return finite_mean(_scores(self.again))

    @property
    def score_agrees(self) -> bool:
        """One training seed gives no interval to agree with."""
        return len(self.original.repeats) > 1 and self.score in self.stored_interval


def _scores(result: Result) -> list[float]:
    return result.test_returns or [repeat.validation_return for repeat in result.repeats]


@dataclass(frozen=True)
class Original:
    """A finished run, which is only ever read."""

    record: RunRecord
    store: Store = field(default_factory=partial(Store, create=False))
    """That of the user's working directory, which `code` may leave for a while."""

    @cached_property
    def folder(self) -> Path:
        if self.record.role == "grid":
            listing = text.command("list", self.record.run_id, "--rows", "runs")
            raise UserError(f"That is a grid. Give one of its runs: `{listing}` shows them.")
        return self.record.folder()

    @cached_property
    def result(self) -> Result:
        return artifacts.read_result(self.folder)

    def code(self, trust_source: bool) -> AbstractContextManager[None]:
        return stored_env(self.record, self.folder, trust_source)

    def settings(self, overrides: Sequence[str] = (), folders: Sequence[str] = ()) -> Settings:
        """The stored config, never today's defaults. A pruned trial keeps its finished repeats."""
        stored = self.result.settings.replace({"repeats": len(self.result.repeats)})
        return overridden(stored, overrides, folders)

    def reproduce(self, settings: Settings, on_progress: OnProgress = None) -> Reproduction:
        """Trains again, on the back end of the original, and stores nothing."""
        again = experiment.run(
            settings.replace({"backend": self.result.backend}),
            test=bool(self.result.test_returns),
            start=artifacts.read_start(self.folder),
            on_progress=on_progress,
        )
        differences = versions.differences(self.folder, settings)
        return Reproduction(self.result, again, differences, noise_of(self.record))

    def vary(self, settings: Settings, on_progress: OnProgress = None) -> tuple[RunRecord, Result]:
        """A new plain run in the working directory's store."""
        same_start = settings.init == self.result.settings.init
        return plain_run(
            self.store,
            settings,
            tags={Tag.VARIES: self.record.run_id},
            start=artifacts.read_start(self.folder) if same_start else None,
            on_progress=on_progress,
        )

    def is_varied(self, overrides: Sequence[str], settings: Settings) -> bool:
        """False if the overrides that gave `settings` only set `workers` or supply secrets."""
        stored = self.result.settings
        if not all(key == "workers" or holds_secret(stored, key) for key in _keys(overrides)):
            return True
        same = settings.replace({"workers": stored.workers, "repeats": stored.repeats})
        return not secrets.could_be(stored.revealed(), same.revealed())

    def policy_with(self, overrides: Sequence[str]) -> SavedPolicy:
        """The saved policy. `overrides` supply its network's secrets; the env's are not needed."""
        if not overrides:
            return self.result.policy
        for key in _keys(overrides):
            if not (key.startswith("policy.") and holds_secret(self.result.settings, key)):
                raise UserError(f"{key} is no secret of this policy, so it cannot be given.")
        stored = compose().model_copy(update={"policy": self.result.policy.settings})
        network = Recipe(tuple(overrides), stored=stored).settings().policy
        return replace(self.result.policy, settings=network)


def holds_secret(settings: Settings, key: str) -> bool:
    stored = leaves(settings.revealed())
    paths = (dotted(path) for path, value in stored if secrets.is_secret(path, value))
    return any(f"{path}.".startswith(f"{key}.") for path in paths)


def overridden(
    stored: Settings,
    overrides: Sequence[str],
    folders: Sequence[str],
    values: Mapping[str, Any] = {},
) -> Settings:
    if not (overrides or values):
        stored.require_secrets()
        return stored
    for key in _keys(overrides):
        if key.partition(".")[0] in ("experiment", "search"):
            raise UserError(f"{key} cannot change a stored run. Override single keys instead.")
    return Recipe(tuple(overrides), values, tuple(folders), stored=stored).settings()


def _keys(overrides: Sequence[str]) -> list[str]:
    return [override.key_or_group for override in hydra_overrides.parse(overrides)]
