"""All that evosearch takes from Hydra's private modules, and the loader that needs them.

Hydra's public `compose` and `main` accept no loader, keep their state in a global that a host app
may be using, and give no way to drop a file that was already chosen.
"""

import io
import pickle
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

import yaml
from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.core_plugins.importlib_resources_config_source import (
    ImportlibResourcesConfigSource,
)
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from evosearch.config.errors import check_key, check_not_hidden, check_value, short_errors
from evosearch.config.limits import check_yaml
from evosearch.config.masking import hide_overrides, make_room
from evosearch.config.overrides import lines_of, parse
from evosearch.config.precedence import admit_own_keys, admit_search_keys, merged
from evosearch.errors import UserError
from evosearch.settings.run import Settings

__all__ = ["USERS", "Callbacks", "Hydra", "Loader"]

USERS = "command-line"  # the provider of the user's folders in Hydra's search path


class Loader(ConfigLoaderImpl):
    """The command line and the Python functions both compose here, so `--cfg job` is what runs."""

    def __init__(self, folders: Iterable[str] = (), stored: Settings | None = None) -> None:
        setup_globals()
        path = create_config_search_path("pkg://evosearch.conf")
        for folder in folders:
            if not Path(folder).is_dir():
                raise UserError(f"The config folder {folder} does not exist.")
            path.prepend(USERS, f"file://{Path(folder).resolve()}", SearchPathQuery("schema"))
        super().__init__(path)
        self.repository = _Repository(path)
        self._stored = stored
        self._overrides: list[Override] = []

    def load_configuration(  # type: ignore[override]
        self, config_name: str | None, overrides: list[str], run_mode: RunMode, **kwargs: Any
    ) -> DictConfig:
        # Hydra's compatibility level is global, and a Hydra app that calls us may need another.
        level = version.VersionBase.instance()
        theirs = level.version_base
        try:
            version.setbase("1.3")
            self._overrides = parse(overrides)
            for override in self._overrides:
                check_value(override, run_mode)
            with short_errors():
                name, lines = config_name or "config", lines_of(self._overrides)
                config = super().load_configuration(name, lines, run_mode, **kwargs)
            if run_mode is RunMode.RUN:  # A sweeper takes its arguments from the config.
                hide_overrides(config, self._overrides)
            return config
        finally:
            level.version_base = theirs
            self._overrides = []  # Launchers write the loader to disk, and these may hold secrets.

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: Any
    ) -> DictConfig:
        for default in defaults:
            check_not_hidden(str(default.config_path), repo.get_sources())
        # Merging alters the files that `repo` has cached, so any further merge reads them again.
        merge = partial(super()._compose_config_from_defaults_list, repo=repo)
        typed = {override.key_or_group for override in self._overrides}
        config = merged(defaults, merge, partial(merge, repo=repo.delegate), typed, self._stored)
        admit_own_keys(config, self._overrides)
        admit_search_keys(config, self._overrides)
        tree = cast(dict[str, Any], OmegaConf.to_container(config))  # Nothing can be resolved yet.
        for override in self._overrides:
            if not repo.group_exists(override.key_or_group):
                check_key(override, tree)
                make_room(override, tree, config)
        return config


class _UsersFolder(FileConfigSource):
    """Hydra's own reader lets a byte-order mark silently cancel a `# @package` line."""

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        try:
            text = file.read_text(encoding="utf-8-sig")
            check_yaml(text, file)
            config, header = OmegaConf.load(io.StringIO(text)), self._get_header_dict(text)
        except UserError:
            raise
        except UnicodeDecodeError:
            raise UserError(f"{file} is not UTF-8 text: save it as UTF-8.") from None
        except (yaml.YAMLError, OmegaConfBaseException, OSError, ValueError) as error:
            reason = str(error).replace('in "<file>", ', "at ")
            raise UserError(f"Cannot read {file}: {reason}") from None
        if not (OmegaConf.is_dict(config) and config):
            raise UserError(f"{file} should hold `key: value` lines, and has none.")
        if config_path.startswith("experiment/"):
            # An experiment's keys can only mean the top level, with or without the header.
            header["package"] = header["package"] or "_global_"
            # A winner.yaml keeps its meaning, though later versions have more keys.
            config.merge_with(Settings.implied_by(OmegaConf.to_container(config)) or {})
        return ConfigResult(self.provider, self.full_path(), config, header)


class _Package(ImportlibResourcesConfigSource):
    """Its files are parsed once. Merging alters a config, and unpickling is the quickest copy."""

    _parsed: ClassVar[dict[tuple[str, str, str], bytes]] = {}

    def load_config(self, config_path: str) -> ConfigResult:
        if (key := (self.provider, self.path, config_path)) not in self._parsed:
            self._parsed[key] = pickle.dumps(super().load_config(config_path))
        return cast(ConfigResult, pickle.loads(self._parsed[key]))


class _Repository(ConfigRepository):
    def initialize_sources(self, config_search_path: ConfigSearchPath) -> None:
        super().initialize_sources(config_search_path)
        ours = {"file": _UsersFolder, "pkg": _Package}
        self.sources = [
            ours.get(source.scheme(), type(source))(source.provider, source.full_path())
            for source in self.sources
        ]
