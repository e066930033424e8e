"""A winner's settings as a file of the `experiment` group."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from evosearch.config.compose import compose, env_key
from evosearch.config.files import experiment_yaml
from evosearch.config.overrides import SETS
from evosearch.errors import UserError
from evosearch.results.records import StudyRecord
from evosearch.tracking import artifacts
from evosearch.tracking.errors import disk_errors
from evosearch.training.sizes import AUTO
from evosearch.tuning.trials import DEFAULTS

_OF_ONE_RUN = "env", "budget", "seed", "repeats", "workers"
_MARK = "# search.save wrote this file, and may replace it.\n"


def winner_yaml(study: StudyRecord) -> str:
    """For several envs it holds only what they share, so that it can be combined with any env."""
    selection = study.selections[-1]
    first, *others = (artifacts.read_settings(part.winner.folder()) for part in selection.parts)
    if not others:
        return experiment_yaml(first)
    tuned = {} if selection.trial.number == DEFAULTS else selection.trial.params
    given = study.settings.flat() | tuned
    sizes = {key: "auto" for key in AUTO if given[key] == "auto"}
    first, *others = (settings.replace(sizes) for settings in (first, *others))
    flats = [settings.flat() for settings in others]
    differing = [k for k, value in first.flat().items() if any(f.get(k) != value for f in flats)]
    # A list replaces another. One that the presets gave would reach other envs, or undo their own.
    inherited = [
        key
        for key in (f"{name}.wrappers" for name in SETS)
        if all(first.flat()[key] == _stock_wrappers(env, key) for env in study.search.envs)
    ]
    return experiment_yaml(first, leaving_out={*_OF_ONE_RUN, *differing, *inherited})


def _stock_wrappers(env: str, key: str) -> Any:
    """What one of our presets sets that key to. For an id or a user's preset it is empty."""
    with suppress(UserError):
        if env_key(env, ()) == "env":
            return compose(f"env={env}").flat()[key]
    return []


def require_replaceable(file: str) -> None:
    path = Path(file).expanduser()
    if path.suffix != ".yaml":
        raise UserError(f"search.save={file} should be a file such as conf/experiment/NAME.yaml.")
    if path.exists() and not (path.is_file() and _MARK.encode() in path.read_bytes()):
        raise UserError(f"search.save={file} exists, and no search wrote it. Choose another name.")


def save_winner(study: StudyRecord, file: str) -> None:
    require_replaceable(file)
    path = Path(file).expanduser()
    with disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(f"{winner_yaml(study)}\n{_MARK}".encode())
