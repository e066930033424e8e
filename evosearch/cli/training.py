"""Runs, grids and searches: the part of the command line that is a Hydra app."""

import argparse
import io
import re
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from hydra import version
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from evosearch.cli.arguments import COMMANDS
from evosearch.cli.hydra_flags import hydra_parser
from evosearch.config.compose import settings_of
from evosearch.config.errors import short_errors
from evosearch.config.hydra_internals import Hydra, Loader
from evosearch.config.masking import hide_secrets
from evosearch.config.overrides import lines_of, parse, shown
from evosearch.config.resolving import Resolver, env_set, unresolved
from evosearch.config.sweeper import is_optuna
from evosearch.errors import UserError
from evosearch.policies.imports import find
from evosearch.reporting.text import command
from evosearch.settings.keys import suggestion


def run_hydra(arguments: list[str]) -> None:
    """As `hydra.main`, but with our loader, our errors, and flags allowed between overrides."""
    parser = hydra_parser()
    flags = parser.parse_intermixed_args(arguments)
    _refuse_stray_words(flags.overrides)
    if flags.experimental_rerun:
        parser.error("--experimental-rerun loads a pickle. Use `evosearch reproduce REF`.")
    version.setbase("1.3")
    folders = [folder for folder in (flags.config_path, flags.config_dir) if folder]
    hydra = Hydra("evosearch", Loader(folders))
    name = flags.config_name or "config"
    if flags.shell_completion:
        hydra.shell_completion(name, flags.overrides)
        return
    overrides = parse(flags.overrides)
    lines = lines_of(overrides)
    if flags.cfg or flags.info or flags.hydra_help:
        _show(folders, name, lines, flags, parser)
        return

    # Hydra's Optuna sweeper implies a search, whose keys exist only once we have added one.
    others = [line for line in lines if not re.match(r"[+~]*search\.", line)]
    config = hydra.compose_config(name, others, RunMode.MULTIRUN)
    if config.hydra.callbacks:
        _find_callbacks(config)
    sweeps = [shown(override) for override in overrides if override.is_sweep_override()]
    pairs = zip(flags.overrides, overrides, strict=True)
    safe = {typed: shown(o) for typed, o in pairs if shown(o) != o.input_line}
    with_m = command("-m", *(safe.get(argument, argument) for argument in arguments))
    if flags.multirun or config.hydra.mode == RunMode.MULTIRUN:
        if is_optuna(config) and not any(o.key_or_group == "search" for o in overrides):
            lines = lines if "search" in config else ["search=custom", *lines]
        hydra.multirun(name, train, [*lines, "hydra.mode=MULTIRUN"])
    elif "search" in config:
        raise UserError(f"A search needs -m:\n  {with_m}")
    elif typed := [x for x in lines if re.match("hydra/(launcher=(?!basic)|sweeper=optuna)", x)]:
        raise UserError(f"{typed[0]} needs -m:\n  {with_m}")
    elif sweeps:
        raise UserError(
            f"{shlex.quote(sweeps[0])} is a sweep, and needs -m:\n"
            f"  {with_m}\nFor a list, write KEY=[A,B]."
        )
    elif refusal := hydra.run(name, _train_or_refuse, lines).return_value:
        raise refusal


def _find_callbacks(config: DictConfig) -> None:
    """As envs and networks are found: among the installed modules, or in the working directory."""
    for name, callback in config.hydra.callbacks.items():
        find(str(callback.get("_target_")), f"hydra.callbacks.{name}")


def _train_or_refuse(config: DictConfig) -> UserError | None:
    """If the job raised it, Hydra would first print a line of its own, with every override."""
    try:
        train(config)
    except UserError as error:
        return error
    return None


def train(config: DictConfig) -> None:
    env_set(HydraConfig.instance().cfg)  # Hydra has set these, and they may hold secrets.
    settings = settings_of(Resolver.of(config).resolve(unresolved(config)))

    from evosearch.reporting.progress import run_progress
    from evosearch.reporting.summary import print_run
    from evosearch.runs.plain import plain_run
    from evosearch.tracking.store import Store

    with run_progress(settings) as on_progress:
        record, result = plain_run(Store(create=False), settings, on_progress=on_progress)
    print_run(record, result)


def _refuse_stray_words(overrides: list[str]) -> None:
    for word in overrides:
        if "=" in word or word.startswith("~"):
            continue
        if word in COMMANDS:
            raise UserError(f"The command comes first: {command(word)} ...")
        hint = suggestion(word, COMMANDS)
        if word in ("train", "run", "search"):
            hint = " To train, give no command; to search, give -m search=hybrid."
        elif Path(word).suffix in (".yaml", ".yml"):
            hint = " Save a recipe as DIR/experiment/NAME.yaml: --config-dir DIR experiment=NAME."
        raise UserError(f"{word!r} is neither a command nor KEY=VALUE.{hint}")


def _show(
    folders: list[str],
    name: str,
    lines: list[str],
    flags: argparse.Namespace,
    parser: argparse.ArgumentParser,
) -> None:
    resolve = bool(flags.cfg and (flags.resolve or flags.package))  # Hydra resolves a lone value.

    class WithoutSecrets(Loader):
        def load_configuration(self, *args: Any, **kwargs: Any) -> DictConfig:
            config = super().load_configuration(*args, **kwargs)
            hide_secrets(config, resolve)
            return config

    hydra = Hydra("evosearch", WithoutSecrets(folders))
    # Hydra's --info leaves a log handler behind, which must not keep hold of the real stdout.
    with redirect_stdout(io.StringIO()) as output, short_errors():
        if flags.cfg:
            hydra.show_cfg(name, lines, flags.cfg, flags.package, resolve)
        elif flags.info:
            hydra.show_info(flags.info, name, lines)
        else:
            hydra.hydra_help(name, parser, flags)
    encoding = sys.stdout.encoding or "utf-8"
    print(output.getvalue().encode(encoding, "backslashreplace").decode(encoding), end="")
