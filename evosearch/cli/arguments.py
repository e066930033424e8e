"""What the commands accept, and their help. Nothing heavy may be imported here."""

import argparse
from pathlib import Path

COMMANDS = {
    "ui": "open MLflow's UI where the trials are compared",
    "list": "list studies and runs, a study's ranked trials, or a grid's groups",
    "report": "write one self-contained HTML page",
    "reproduce": "train again from the stored config, and check the weights",
    "evaluate": "play a trained policy on fresh episodes in Gymnasium",
    "compare": "show config differences, curves and an interval on the gap",
    "export": "write a folder that stands without the store",
    "delete": "remove runs, grids or studies for good, with their files",
}

GRID_ROWS = ("runs", "seeds", "groups", "differences", "overall", "pairs", "profiles")

_REF = "a run id, a unique prefix of one, a study's name (its winner) or an exported folder"
_COMMAND_LINES = "\n".join(f"  {name:<11}{purpose}" for name, purpose in COMMANDS.items())

HELP = f"""\
usage: evosearch [-m] [KEY=VALUE ...]
       evosearch COMMAND ...

Hyperparameter search for evolutionary reinforcement learning.

train and search:
  evosearch env=lunar_lander seed=3                one training run
  evosearch -m env=cartpole,acrobot seed=0,1,2     a grid of runs
  evosearch -m search=hybrid env=lunar_lander      a search, then a fair test of its winner
  evosearch env.id=my_module:MyEnv-v0              any Gymnasium env

  Results go to mlflow.db and mlruns/ in the working directory.
  After an interruption, the same command resumes.

commands (each has its own --help):
{_COMMAND_LINES}

  REF is {_REF}.

options:
  -m, --multirun           run a grid or, with search=, a search
  -c, --cfg job            print the config and stop
  -cd, --config-dir DIR    also look for config files in DIR
  -cn, --config-name NAME  start from a primary config of your own
  --hydra-help             list Hydra's other flags
  --version

config groups:
"""


def help_text() -> str:
    from importlib.resources import files
    from textwrap import fill

    groups = sorted(Path(str(files("evosearch.conf"))).glob("[!_]*/"))
    options = {group.name: sorted(file.stem for file in group.glob("*.yaml")) for group in groups}
    return HELP + "\n".join(
        fill(
            ", ".join(names), 96, initial_indent=f"  {group + '=':<12}", subsequent_indent=" " * 14
        )
        for group, names in options.items()
        if len(names) > 1
    )


def command_parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"evosearch {command}", description=COMMANDS[command])
    add = parser.add_argument
    if command in ("reproduce", "evaluate"):
        add("ref", metavar="REF", help=_REF)
    elif command in ("report", "export"):
        add("ref", metavar="REF", help=f"{_REF}; or a grid")
    match command:
        case "ui":
            add("ref", metavar="REF", nargs="?", help="a study, a grid or a run")
            add("--port", type=int, help="5000 by default, or another if that is taken")
        case "list":
            add("ref", metavar="STUDY|GRID", nargs="?", help="its name or its id")
            add("--rows", choices=GRID_ROWS,
                help="of a grid: groups by default, but runs for --json and --csv")  # fmt: skip
            parser.set_defaults(format="table")
            formats = parser.add_mutually_exclusive_group()
            for name in ("json", "csv", "latex"):
                formats.add_argument(f"--{name}", dest="format", action="store_const", const=name)
        case "report":
            add("-o", "--output", type=Path, metavar="FILE", help="report-ID.html by default")
        case "reproduce":
            _add_overrides(parser, "with any but workers, a new run is stored instead")
            parser.epilog = (
                "exit status: 0 the weights match; 3 they differ, but the score is within the "
                "stored 95% interval; 1 otherwise"
            )
        case "evaluate":
            _add_overrides(parser, "other conditions, such as +env.kwargs.gravity=-5")
            add("--episodes", type=int, metavar="N", help="the run's test.episodes by default")
            add("--video", type=Path, metavar="FILE", help="film the first one, as .mp4 or .gif")
            add("--json", action="store_true", help="print the scores as one JSON object")
        case "compare":
            add(
                "runs",
                metavar="REF",
                nargs="+",
                help="runs or grids; each is set against the first",
            )
            add("-o", "--output", type=Path, metavar="FILE", default=Path("compare.png"),
                help="where the curves go; compare.png by default")  # fmt: skip
        case "export":
            add("folder", metavar="DIR", type=Path, help="a new or empty folder")
            add("--onnx", action="store_true", help="add the policy as policy.onnx")
            _add_trust(parser)
        case "delete":
            add("refs", metavar="REF", nargs="+", help="a run, a grid or a whole study")
            add("-y", "--yes", action="store_true", help="do not ask first")
    return parser


def _add_overrides(parser: argparse.ArgumentParser, purpose: str) -> None:
    add = parser.add_argument
    add("overrides", metavar="KEY=VALUE", nargs="*", default=[], help=purpose)
    _add_trust(parser)
    add("-cd", "--config-dir", action="append", default=[], metavar="DIR", help="your config files")


def _add_trust(parser: argparse.ArgumentParser) -> None:
    purpose = "run the code that was stored with the run"
    parser.add_argument("--trust-source", action="store_true", help=purpose)
