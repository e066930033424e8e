"""Resolving a config's interpolations, while keeping track of the text that is secret."""

import os
import pathlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import InterpolationResolutionError, OmegaConfBaseException
from omegaconf.resolvers import oc

from evosearch.config.errors import short_errors
from evosearch.config.limits import check_references
from evosearch.core.secrets import finder, is_credential
from evosearch.settings import secrets
from evosearch.settings.keys import Path, leaves, map_leaves
from evosearch.settings.lookups import Secret, escape, has_lookup, lookup

_OC_ENV = re.compile(r"(?<!\\)((?:\\\\)*\$\{\s*)oc\.env(?=\s*:)")
_MARK = re.compile(r"(\\*)envMARK([0-9a-f]+)KRAMvne")
_NUMBER = re.compile(r"[-+]?(\d{1,10}(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?")
_read_variable: ContextVar[Any] = ContextVar("read_variable")


@dataclass
class Resolver:
    """One command's view of the clock and the environment, the same in all of its processes."""

    cache: dict[str, Any] = field(default_factory=lambda: {"now": {}}, repr=False)
    """OmegaConf's own, where `${now:...}` keeps its first answer."""
    variables: dict[str, str | None] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, config: DictConfig) -> Self:
        """Goes on from what Hydra has resolved in `config` already."""
        return cls({"now": {}, **OmegaConf.get_cache(config)})

    def share_cache(self, config: DictConfig) -> None:
        OmegaConf.get_cache(config).update(self.cache)

    def resolve(self, tree: dict[str, Any], config: DictConfig | None = None) -> dict[str, Any]:
        """`tree` is a job's plain data. `${hydra:...}` reads `config`, if that is given."""
        if not has_interpolations(tree):
            return tree
        # Our own resolver stands in for `oc.env`, so that the host program's is never replaced.
        OmegaConf.register_new_resolver("evosearch.env", _environment, replace=True)
        with short_errors(), as_current(config):
            check_references(tree)
            with self._reading(tree, marked=False) as job:
                real = cast(dict[str, Any], OmegaConf.to_container(job, resolve=True))
                self.cache.update(OmegaConf.get_cache(job))
            typed = {path for path, value in leaves(tree) if not has_interpolations(value)}
            hidden = [*secrets.literals([real, env_set(HydraConfig.instance().cfg)])]
            with self._reading(tree, marked=True) as job:
                marked = job if any(self.variables.values()) else real
                return dict(map_leaves(partial(self._traced, marked, typed, hidden), real))

    @contextmanager
    def _reading(self, tree: dict[str, Any], marked: bool) -> Iterator[DictConfig]:
        """Where `marked`, each variable reads as a mark, which shows where its text ends up."""

        def read(name: str, *default: Any) -> str | None:
            value = self.variables.setdefault(name, os.environ.get(name))
            if value is None and not default:
                raise InterpolationResolutionError(f"set the environment variable {name}.")
            if value is None:
                return oc.env(name, *default)
            return f"envMARK{name.encode().hex()}KRAMvne" if marked and value else value

        def renamed(_: Path, value: Any) -> Any:
            return _OC_ENV.sub(r"\1evosearch.env", value) if isinstance(value, str) else value

        job = OmegaConf.create(dict(map_leaves(renamed, tree)))
        # A cached answer would carry a variable's text past the marks.
        OmegaConf.get_cache(job).update({"now": self.cache["now"]} if marked else self.cache)
        token = _read_variable.set(read)
        try:
            yield job
        finally:
            _read_variable.reset(token)

    def _traced(
        self, marked: Any, typed: set[Path], hidden: list[str], path: Path, value: Any
    ) -> Any:
        """The value, as a `Secret` if the environment or another setting's secret is in it."""
        if path in typed or not isinstance(value, str):
            return value
        text = _at(marked, path)
        if not isinstance(text, str) or _MARK.sub(self._filled, text) != value:
            # A resolver has changed the variable's text, and we cannot say how to do that again.
            return Secret(value, secrets.WITHHELD) if self._has_read_secrets() else value
        template = _MARK.sub(self._lookup_unless_number, escape(text))
        if any(secrets.literals(template, path)):  # here even a number is a secret
            template = _MARK.sub(_lookup, escape(text))
        if value in hidden and not has_lookup(template):
            return Secret(value, secrets.WITHHELD)
        template = finder(hidden).sub(
            lambda found: found[0] if has_lookup(found[0]) else secrets.WITHHELD, template
        )
        if template == escape(value):
            return value
        names = [name for name in self.variables if lookup(name) in template]
        return Secret(value, template, {name: self.variables[name] for name in names})

    def _has_read_secrets(self) -> bool:
        return any(text and not self._is_number(name) for name, text in self.variables.items())

    def _is_number(self, name: str) -> bool:
        return bool(_NUMBER.fullmatch(self.variables[name] or "")) and not is_credential(name)

    def _filled(self, mark: re.Match[str]) -> str:
        return f"{mark[1]}{self.variables.get(_name(mark))}"

    def _lookup_unless_number(self, mark: re.Match[str]) -> str:
        return self._filled(mark) if self._is_number(_name(mark)) else _lookup(mark)


def _environment(*arguments: Any) -> Any:
    """Launchers pickle every resolver, which they can do only with a named function."""
    return _read_variable.get()(*arguments)


def _name(mark: re.Match[str]) -> str:
    return bytes.fromhex(mark[2]).decode()


def _lookup(mark: re.Match[str]) -> str:
    """Backslashes before an interpolation are doubled, or they would escape it."""
    return 2 * mark[1] + lookup(_name(mark))


def _at(config: Any, path: Path) -> Any:
    """None if the marks have made the path or its interpolations invalid."""
    with suppress(OmegaConfBaseException, LookupError, TypeError):
        for part in path:
            config = config[part]
        return config
    return None


def has_interpolations(tree: Any) -> bool:
    return any(isinstance(value, str) and "${" in value for _, value in leaves(tree))


def unresolved(config: DictConfig) -> dict[str, Any]:
    """The job's part of a composed config, as plain data."""
    job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return cast(dict[str, Any], OmegaConf.to_container(job))


def env_set(config: Any) -> dict[str, str]:
    """`hydra.job.env_set`, resolved."""
    if config is None or not config.hydra.job.env_set:
        return {}
    with short_errors(), as_current(config):
        variables = {name: str(value) for name, value in config.hydra.job.env_set.items()}
    secrets.require(variables, ("hydra", "job", "env_set"))
    secrets.remember(variables)
    return variables


def set_output_dir(config: DictConfig) -> None:
    """Hydra does this only as it starts a job of its own."""
    hydra = config.hydra
    with short_errors(), as_current(config), read_write(hydra):
        is_sweep = hydra.mode is RunMode.MULTIRUN
        parts = (hydra.sweep.dir, hydra.sweep.subdir) if is_sweep else (hydra.run.dir,)
        folder = pathlib.Path(*map(str, parts)).resolve()
        hydra.runtime.output_dir = str(folder)
    folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def as_current(config: Any) -> Iterator[None]:
    """The `hydra` resolver reads a global, which a Hydra app that calls us has set to its own."""
    current = HydraConfig.instance()
    theirs = current.cfg
    try:
        if config is not None and config is not theirs:
            current.set_config(config)
        yield
    finally:
        current.cfg = theirs
