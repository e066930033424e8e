"""Hydra's composition, plus the rules by which a later choice of env or method undoes an earlier.

The command line and the Python functions both compose here, so `--cfg job` shows what would run.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, cast

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import IConfigRepository
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from evosearch.config.files import escaped
from evosearch.config.overrides import GROUPS, lines_of, parse
from evosearch.config.sources import Repository, search_path
from evosearch.errors import UserError
from evosearch.settings.keys import flatten, suggestion
from evosearch.settings.run import Settings

ENV_SOURCES = ("env.id", "env.factory")
_NO_ENV: dict[str, Any] = {
    "name": None, "id": None, "factory": None, "kwargs": {}, "threshold": None,
}  # fmt: skip


class Loader(ConfigLoaderImpl):
    """`stored` settings, if given, take the place of the defaults."""

    def __init__(self, folders: Iterable[str] = (), stored: Settings | None = None) -> None:
        setup_globals()
        path = search_path(folders)
        super().__init__(path)
        self.repository = Repository(path)
        self._stored = stored
        self._overrides: list[Override] = []

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        self._overrides = parse(overrides)
        for override in self._overrides:
            _check_choice(override)
        try:
            with _current_hydra(), short_errors():
                return super().load_configuration(
                    config_name or "config", lines_of(self._overrides), run_mode, from_shell,
                    validate_sweep_overrides,
                )  # fmt: skip
        finally:  # Launchers write the loader to disk, and an override may hold a password.
            self._overrides = []

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: IConfigRepository
    ) -> DictConfig:
        merge = super()._compose_config_from_defaults_list
        typed = {override.key_or_group for override in self._overrides}
        by_group = {group: [d for d in defaults if _group(d) == group] for group in GROUPS}
        # Experiments and users' primary configs: the files that may describe a section themselves.
        recipes = merge([d for d in defaults if _is_recipe(d)], repo)

        env_typed = not typed.isdisjoint(ENV_SOURCES)
        if env_typed or (_describes(recipes, "env", ("id", "factory")) and "env" not in typed):
            defaults = [default for default in defaults if _group(default) != "env"]
        config = merge(defaults, repo)
        if "test" not in config:
            raise UserError("A primary config must start with `defaults: [config, _self_]`.")
        if self._stored:
            for key, value in escaped(self._stored.tree()).items():
                config[key] = value

        for group in typed & (set(GROUPS) - {"search", "experiment"}):
            if self._stored or group == "policy" or _describes(recipes, group):
                blank = [default for default in defaults if default.config_path == "config"]
                config[group] = merge(blank + by_group[group], repo).get(group)
        if env_typed:
            for key, value in _NO_ENV.items():
                config.env[key] = value

        for override in self._overrides:
            if not repo.group_exists(override.key_or_group):
                _check_key(override, config)
        return config

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        """Merging changes the cached files in place, and we merge some of them twice."""
        return deepcopy(super()._load_single_config(default, repo))


def to_tree(config: DictConfig) -> dict[str, Any]:
    """The job's config as plain data, with its interpolations resolved."""
    job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    with short_errors():
        return cast(dict[str, Any], OmegaConf.to_container(job, resolve=True))


def _group(default: ResultDefault) -> str:
    return str(default.config_path).partition("/")[0]


def _is_recipe(default: ResultDefault) -> bool:
    return _group(default) == "experiment" or _group(default) not in (*GROUPS, "config", "hydra")


def _describes(
    config: DictConfig, section: str, keys: tuple[str, ...] = ("name", "id", "factory")
) -> bool:
    node = config.get(section)
    return isinstance(node, DictConfig) and any(node.get(key) for key in keys)


def _check_choice(override: Override) -> None:
    group = override.key_or_group
    if group not in GROUPS or override.is_sweep_override() or override.is_delete():
        return
    if not isinstance(override.value(), str):
        raise UserError(f"{override.input_line}: {group} takes the name of one option.")


def _check_key(override: Override, config: DictConfig) -> None:
    """Hydra's advice for an unknown key is always a plus, which would only hide a typing error."""
    key = override.key_or_group
    if override.is_add() or override.is_force_add() or override.is_hydra_override():
        return
    node: Any = config
    for part in key.split("."):
        if not isinstance(node, Mapping):
            return
        if part not in node.keys():  # noqa: SIM118 (`in` alone takes a value of ??? for no key)
            raise UserError(_unknown_key(key, config))
        node = node.get(part)


def _unknown_key(key: str, config: DictConfig) -> str:
    if key.startswith("search.") and "search" not in config:
        return f"{key} belongs to a search: add -m search=hybrid."
    tree = cast(dict[str, Any], OmegaConf.to_container(config))
    del tree["hydra"]
    known = {*flatten(tree), *GROUPS}
    message = f"Unknown key {key}.{suggestion(key, known)}"
    module_key = key.startswith("policy.") and config.policy.get("name") == "module"
    if module_key or key.startswith(("env.kwargs.", "search.space.")):
        return f"{message} A new one takes a plus: +{key}=..."
    if key.startswith("policy."):
        return f"{message} policy={config.policy.get('name')} has no such key."
    return message


@contextmanager
def _current_hydra() -> Iterator[None]:
    """Hydra's compatibility level is global, and a Hydra app that calls us may need another."""
    level = version.VersionBase.instance()
    theirs = level.version_base
    version.setbase("1.3")
    try:
        yield
    finally:
        level.version_base = theirs


@contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        raise UserError(_missing_file(error)) from None
    except (HydraException, OmegaConfBaseException) as error:
        reason = (str(error) or str(error.__cause__)).partition("\n    full_key: ")
        key = reason[2].partition("\n")[0]
        raise UserError(f"{key}: {reason[0]}" if key else reason[0]) from None


def _missing_file(error: MissingConfigException) -> str:
    group, _, option = str(error.missing_cfg_file).rpartition("/")
    own = "Files of your own end in .yaml and need --config-dir."
    if not error.options:
        return f"There is no config named {error.missing_cfg_file}. {own}"
    if group == "hydra/launcher":
        own = "Launchers come with evosearch's joblib and slurm extras."
    if group == "env":
        own = f"A Gymnasium id goes in env.id=... {own}"
    return (
        f"Unknown option {group}={option}.{suggestion(option, error.options)}\n"
        f"Choose from: {', '.join(error.options)}.\n{own}"
    )
