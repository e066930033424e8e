"""Where Hydra looks for config files: the built-in groups, then the user's folders."""

import io
from collections.abc import Iterable
from pathlib import Path

import yaml
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from evosearch.errors import UserError

BUILT_IN = "main"
USERS = "command-line"


def search_path(folders: Iterable[str]) -> ConfigSearchPath:
    path = create_config_search_path("pkg://evosearch.conf")
    for folder in folders:
        if not Path(folder).is_dir():
            raise UserError(f"The config folder {folder} does not exist.")
        path.prepend(USERS, f"file://{Path(folder).resolve()}", SearchPathQuery(provider="schema"))
    return path


class _UsersFolder(FileConfigSource):
    """Hydra's own reader lets a byte-order mark silently cancel a `# @package` line."""

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        try:
            text = file.read_text(encoding="utf-8-sig")
            config, header = OmegaConf.load(io.StringIO(text)), self._get_header_dict(text)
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
        return ConfigResult(self.provider, self.full_path(), config, header)


class Repository(ConfigRepository):
    def initialize_sources(self, config_search_path: ConfigSearchPath) -> None:
        super().initialize_sources(config_search_path)
        self.sources = [
            _UsersFolder(source.provider, source.path) if source.scheme() == "file" else source
            for source in self.sources
        ]

    def load_config(self, config_path: str) -> ConfigResult | None:
        """Hydra takes the first file of a name and says nothing about the others."""
        holders = [source for source in self.sources if source.is_config(config_path)]
        if len(holders) > 1 and holders[0].provider == BUILT_IN:
            raise UserError(
                f"{Path(holders[1].path, config_path)}.yaml has the name of a built-in config, "
                f"which would hide it. Rename your file and choose it by its new name."
            )
        return super().load_config(config_path)
