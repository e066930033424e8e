"""Runs, grids and searches: the part of the command line that is a Hydra app."""

import argparse
import io
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path

from hydra import version
from hydra.types import RunMode
from omegaconf import DictConfig

from evosearch.cli.arguments import COMMANDS
from evosearch.config.compose import settings_of, to_tree
from evosearch.config.errors import short_errors
from evosearch.config.hydra_internals import Hydra, Loader, get_args_parser
from evosearch.config.overrides import lines_of, parse
from evosearch.core.secrets import redact
from evosearch.errors import UserError
from evosearch.reporting.text import command
from evosearch.settings.keys import suggestion


def run_hydra(arguments: list[str]) -> None:
    """As `hydra.main`, but with our loader, our errors, and flags allowed between overrides."""
    parser = get_args_parser()
    parser.prog, parser.usage = "evosearch", "evosearch [-m] [KEY=VALUE ...] (see --help)"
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
        _show(hydra, name, lines, flags, parser)
        return

    config = hydra.compose_config(name, lines, RunMode.MULTIRUN)
    sweeps = [override.input_line for override in overrides if override.is_sweep_override()]
    if flags.multirun or config.hydra.mode == RunMode.MULTIRUN:
        hydra.multirun(name, train, [*lines, "hydra.mode=MULTIRUN"])
    elif "search" in config:
        raise UserError(f"A search needs -m:\n  {command('-m', *arguments)}")
    elif typed := [line for line in lines if re.match("hydra/launcher=(?!basic)", line)]:
        raise UserError(f"{typed[0]} needs -m:\n  {command('-m', *arguments)}")
    elif sweeps:
        raise UserError(
            f"{shlex.quote(str(sweeps[0]))} is a sweep, and needs -m:\n"
            f"  {command('-m', *arguments)}\nFor a list, write KEY=[A,B]."
        )
    elif refusal := hydra.run(name, _train_or_refuse, lines).return_value:
        raise refusal


def _train_or_refuse(config: DictConfig) -> UserError | None:
    """If the job raised it, Hydra would first print a line of its own, with every override."""
    try:
        train(config)
    except UserError as error:
        return error
    return None


def train(config: DictConfig) -> None:
    settings = settings_of(to_tree(config))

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
    hydra: Hydra,
    name: str,
    lines: list[str],
    flags: argparse.Namespace,
    parser: argparse.ArgumentParser,
) -> None:
    with redirect_stdout(io.StringIO()) as shown, short_errors():
        if flags.cfg:
            hydra.show_cfg(name, lines, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            hydra.show_info(flags.info, name, lines)
        else:
            hydra.hydra_help(name, parser, flags)
    print(redact(shown.getvalue()), end="")
