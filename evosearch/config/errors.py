"""Short errors, in place of Hydra's long ones and its silences."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf.errors import OmegaConfBaseException

from evosearch.config.overrides import GROUPS, OPEN_KEYS, shown
from evosearch.core.secrets import redact
from evosearch.errors import UserError
from evosearch.settings.keys import flatten, suggestion
from evosearch.settings.search import refuse_retired


def check_value(override: Override, mode: RunMode) -> None:
    line, key = shown(override), override.key_or_group
    if override.is_sweep_override():
        if mode is RunMode.RUN:  # Hydra would advise --multirun, which `reproduce` does not have.
            hint = "For a list, write KEY=[A,B]."
            raise UserError(f"{line} is a sweep, and one run takes one value. {hint}")
    elif key in GROUPS and not override.is_delete() and not isinstance(override.value(), str):
        raise UserError(f"{line}: {key} takes the name of one option.")


def check_not_hidden(name: str, sources: list[ConfigSource]) -> None:
    """Hydra takes the first file of a name and says nothing about the others."""
    holders = [source for source in sources if source.is_config(name)]
    if len(holders) > 1 and holders[0].provider == "main":
        raise UserError(
            f"{Path(holders[1].path, name)}.yaml has the name of a built-in config, "
            f"which would hide it. Rename your file and choose it by its new name."
        )


def check_key(override: Override, tree: Mapping[str, Any]) -> None:
    """Hydra's advice for an unknown key is always a plus, which would only hide a typing error."""
    key = override.key_or_group
    is_hydras = override.is_hydra_override() and not key.startswith("hydra.sweeper.")
    if override.is_add() or override.is_force_add() or is_hydras:
        return
    node: Any = tree
    for part in key.split("."):
        if not isinstance(node, Mapping):
            return
        if part not in node:
            raise UserError(_unknown_key(key, tree))
        node = node[part]


def no_equivalent(key: str) -> str:
    return (
        f"{key} has no equivalent here. With hydra/sweeper=optuna, hydra.sweeper takes direction, "
        "n_trials, n_jobs, params, study_name, storage, and a sampler with its seed."
    )


def _unknown_key(key: str, tree: Mapping[str, Any]) -> str:
    if key.startswith("hydra.sweeper.") and not key.startswith("hydra.sweeper.params."):
        return no_equivalent(key)
    refuse_retired([key])
    if key.startswith("search.") and "search" not in tree:
        return f"{key} belongs to a search: add -m search=hybrid."
    flat = flatten({name: section for name, section in tree.items() if name != "hydra"})
    known = {*flat, *GROUPS}
    message = f"Unknown key {key}.{suggestion(key, known)}"
    module_key = key.startswith("policy.") and flat.get("policy.name") == "module"
    if module_key or key.startswith(tuple(f"{name}." for name in (*OPEN_KEYS, "hydra.sweeper"))):
        return f"{message} A new one takes a plus: +{key}=..."
    if key.startswith("policy."):
        return f"{message} policy={flat.get('policy.name')} has no such key."
    return message


@contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise UserError("The config refers to itself, or is nested too deeply.") from None
    except MissingConfigException as error:
        raise UserError(_missing_file(error)) from None
    except (HydraException, OmegaConfBaseException) as error:
        reason = (str(error) or str(error.__cause__)).partition("\n    full_key: ")
        key = reason[2].partition("\n")[0]
        raise UserError(redact(f"{key}: {reason[0]}" if key else reason[0])) from None


def _missing_file(error: MissingConfigException) -> str:
    group, _, option = str(error.missing_cfg_file).rpartition("/")
    own = "Files of your own end in .yaml and need --config-dir."
    if not error.options:
        return f"There is no config named {error.missing_cfg_file}. {own}"
    if group == "hydra/launcher":
        own = "Launchers come with evosearch's joblib and slurm extras."
    if group == "hydra/sweeper/sampler":
        own = "Name any other Optuna sampler as search.sampler=module:Class."
    if group == "env":
        own = f"A Gymnasium id goes in env.id=... {own}"
    return (
        f"Unknown option {group}={option}.{suggestion(option, error.options)}\n"
        f"Choose from: {', '.join(error.options)}.\n{own}"
    )
