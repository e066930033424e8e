"""The `evosearch` program: dispatch, notices, and how it ends."""

import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name

from evosearch.cli.arguments import COMMANDS, command_parser, help_text
from evosearch.core.processes import Terminated, sigterm_as_interrupt
from evosearch.errors import UserError

_ACTIONS = {
    "ui": "reading:ui",
    "list": "reading:list_runs",
    "report": "reading:report",
    "compare": "reading:compare",
    "export": "reading:export",
    "delete": "deleting:delete",
    "reproduce": "rerunning:reproduce",
    "evaluate": "rerunning:evaluate",
}
_CRASHED = 1
_BAD_INPUT = 2
_SIGNALLED = 128


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _tell(("Warning: " if record.levelno >= logging.WARNING else "") + self.format(record))


def main(argv: Sequence[str] | None = None) -> int:
    """Gives the exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else None
    try:
        with _notices(), sigterm_as_interrupt():
            status = _run_command(command, arguments) if command else _train(arguments)
            sys.stdout.flush()
            return status
    except UserError as error:
        _tell(f"Error: {error}")
        return _BAD_INPUT
    except KeyboardInterrupt as interrupt:
        _tell("\nInterrupted." + ("" if command else " The same command resumes from here."))
        return _SIGNALLED + (signal.SIGTERM if type(interrupt) is Terminated else signal.SIGINT)
    except Exception as error:
        if isinstance(error, BrokenPipeError) and command == "list":
            # The reader, such as `head`, has had enough. Python would flush again on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        _tell(traceback.format_exc().rstrip())
        return _CRASHED


def _run_command(command: str, arguments: list[str]) -> int:
    options = command_parser(command).parse_intermixed_args(arguments)
    return resolve_name(f"evosearch.cli.{_ACTIONS[command]}")(**vars(options)) or 0


def _train(arguments: list[str]) -> int:
    if {"-h", "--help"} & set(arguments) or arguments == ["help"]:
        print(help_text())
    elif "--version" in arguments:
        from importlib.metadata import version

        print("evosearch", version("evosearch"))
    else:
        from evosearch.cli.training import run_hydra

        run_hydra(arguments)
    return 0


def _tell(text: str) -> None:
    """Looks up stderr each time, since a live progress display replaces it."""
    from evosearch.core.secrets import redact
    from evosearch.reporting.text import printable

    print(printable(redact(text)), file=sys.stderr, flush=True)


@contextmanager
def _notices() -> Iterator[None]:
    logger, handler = logging.getLogger("evosearch"), _Notices()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
