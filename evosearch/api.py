"""The Python interface: what the commands do, with objects in place of text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evosearch.config.compose import Recipe
from evosearch.config.overrides import OPEN_KEYS, lines_of, parse
from evosearch.envs.description import forget_descriptions
from evosearch.errors import UserError
from evosearch.policies.imports import import_path_restored
from evosearch.policies.saved import SavedPolicy
from evosearch.results.records import RunRecord, StudyRecord, TrialRecord
from evosearch.results.training import Progress, Result
from evosearch.runs import plain, refs
from evosearch.runs.reproduction import Original
from evosearch.runs.warm_start import pin_start
from evosearch.settings.search import SearchSettings, refuse_retired
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store
from evosearch.training import experiment

if TYPE_CHECKING:
    from evosearch.policies.torch_policy import Policy

Env = str | Callable[..., Any] | Mapping[str, Any] | None
Folder = str | Path


@dataclass(frozen=True, repr=False)
class Run:
    """A finished training. `result` has each repeat's scores and learning curve."""

    result: Result
    ref: str | None = None
    """The MLflow run id; None if the run was not stored."""

    @cached_property
    def policy(self) -> "Policy":
        """A torch module, with `act(observation)` and `reset()`."""
        from evosearch.policies.torch_policy import to_module

        return to_module(self.result.policy)

    @property
    def test_return(self) -> float | None:
        return self.result.test_return

    @property
    def validation_return(self) -> float:
        return self.result.validation_return

    @property
    def env_steps(self) -> int:
        return self.result.env_steps

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, under its dotted key."""
        return self.result.settings.flat()

    def save(self, path: Folder) -> None:
        """Writes a .safetensors file for `init=` and `load_policy`."""
        file = Path(path).expanduser()
        if file.suffix != ".safetensors":
            raise UserError(f"{path} should end in .safetensors, or it could not be loaded.")
        self.result.policy.write(file)

    def __repr__(self) -> str:
        env = self.result.settings.env.name
        return f"Run(env={env!r}, test_return={self.test_return}, ref={self.ref!r})"


@dataclass(frozen=True)
class Study:
    """A finished search, as of its newest final selection."""

    name: str
    params: dict[str, Any]
    """The winner's values of the searched keys."""
    winner: Run
    baseline: Run | None
    """The defaults, on the winner's seeds; None if they failed to train."""
    trials: tuple[TrialRecord, ...] = field(repr=False)
    """Best first."""
    record: StudyRecord = field(repr=False)


@import_path_restored()
def train(
    *overrides: str,
    env: Env = None,
    store: bool | Folder = False,
    config_dir: Folder | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    **settings: Any,
) -> Run:
    """Trains once, and tests in Gymnasium.

    `env` is a preset, a Gymnasium id, or a function that makes an env or a Task. Other settings
    are the config's: `seed=1`, `nes={"sigma": 0.1}`, `policy="linear"`, `policy=MyModule`,
    `nes=MyStrategy`, or override strings such as `"nes.sigma=0.1"`. `store` is True for the working
    directory's store, or another store's folder.
    """
    recipe = _recipe(overrides, {"env": env, **settings}, config_dir)
    if recipe.search() is not None:
        raise UserError("These settings describe a search: call evosearch.search.")
    chosen = recipe.settings()
    place = Store(Path(store).expanduser() if isinstance(store, Folder) else None, create=False)
    if store:
        record, result = plain.plain_run(place, chosen, on_progress=on_progress)
        return Run(result, record.run_id)
    chosen, start = pin_start(place, chosen)
    return Run(experiment.run(chosen, start=start, on_progress=on_progress))


@import_path_restored()
def search(
    *overrides: str,
    env: Env = None,
    config_dir: Folder | None = None,
    **settings: Any,
) -> Study:
    """What `evosearch -m search=hybrid` does, in the working directory's store.

    Takes what `train` takes, sweeps among the override strings, and the keys of `search` without
    their prefix: `trials=30`, `timeout=3600`. A `space`, such as
    `{"nes.sigma": "interval(0.05, 0.3)"}`, replaces the hybrid one unless `search` names another.
    """
    from evosearch.reporting.trials import ranking
    from evosearch.sweeps.search import run_search

    aliases = {name: spec.alias or name for name, spec in SearchSettings.model_fields.items()}
    refuse_retired(f"search.{key}" for key in settings)
    values = {
        f"search.{aliases[key]}" if key in aliases else key: value
        for key, value in settings.items()
    }
    parsed = parse(_checked(overrides))
    sweeps = lines_of(override for override in parsed if override.is_sweep_override())
    pins = lines_of(override for override in parsed if not override.is_sweep_override())
    default = "search=custom" if "space" in settings else "search=hybrid"
    recipe = _recipe((default, *pins), {"env": env, **values}, config_dir)
    study = run_search(recipe, sweeps)
    if not study.selections:
        raise UserError(f"The study {study.name} ended without a winner. Give it more time.")
    chosen = study.selections[-1]
    baseline = _stored(chosen.baseline, recipe) if chosen.baseline.state == "complete" else None
    winner = _stored(chosen.winner, recipe)
    return Study(study.name, chosen.trial.params, winner, baseline, tuple(ranking(study)), study)


@import_path_restored()
def load_policy(ref: Folder | Run | Study, *secrets: str, trust_source: bool = False) -> "Policy":
    """The torch policy of a run id or prefix, a study, an exported folder or a weights file.

    A network of your own is imported by its name, or with `trust_source` from the stored source.
    For a stored run, `secrets` such as `"policy.token=..."` supply what was masked.
    """
    from evosearch.policies.torch_policy import to_module

    if isinstance(ref, Run | Study):
        return to_module((ref if isinstance(ref, Run) else ref.winner).result.policy)
    if not isinstance(ref, Folder):
        raise UserError(f"{ref!r} is not a REF. A run has one only if it trained with store=True.")
    if Path(ref).suffix == ".safetensors":
        return to_module(SavedPolicy.read(Path(ref).expanduser()))
    original = Original(refs.resolve(ref))
    with original.code(trust_source):
        return to_module(original.policy_with(_checked(secrets)))


def _stored(record: RunRecord, recipe: Recipe) -> Run:
    """The store has no secrets, so the network's come from the caller's own settings."""
    result = artifacts.read_result(record.folder())
    network = result.policy.settings.with_secrets_of(recipe.settings().policy)
    return Run(replace(result, policy=replace(result.policy, settings=network)), record.run_id)


def _recipe(
    overrides: Sequence[str], settings: Mapping[str, Any], config_dir: Folder | None
) -> Recipe:
    forget_descriptions()  # The env's files may have changed since the last call.
    folders = (str(Path(config_dir).resolve()),) if config_dir else ()
    values = dict(_dotted(settings))
    if (env := values.pop("env", None)) is not None:
        values[_env_key(env, folders)] = env
    for group in ("policy", "de", "nes"):
        if callable(values.get(group)):
            values[f"{group}._target_"] = values.pop(group)
        is_own_strategy = group != "policy" and values.get(f"{group}._target_")
        if f"{group}.name" in values and not is_own_strategy:
            values.setdefault(group, values.pop(f"{group}.name"))
    if "policy._target_" in values:
        values.setdefault("policy", "module")
    if values.get("init") is not None:
        values["init"] = _ref_of(values["init"])
    return Recipe(_checked(overrides), values, folders)


def _checked(overrides: Sequence[str]) -> tuple[str, ...]:
    for override in overrides:
        if not isinstance(override, str) or not ("=" in override or override.startswith("~")):
            raise UserError(f"Expected 'KEY=VALUE', not {override!r}. Name the env: env=...")
    return tuple(overrides)


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Opens sections, but not the mappings that are values, such as one among an env's kwargs."""
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and ("." not in key or key in OPEN_KEYS):
            yield from _dotted(value, f"{key}.")
        else:
            yield key, value


def _env_key(env: object, folders: Sequence[str]) -> str:
    if callable(env):
        return "env.factory"
    if not isinstance(env, str):
        raise UserError(
            "env takes a preset, a Gymnasium id, or a function that makes the env, such as "
            f"`lambda: MyEnv()`: each worker needs its own. Got a {type(env).__name__}."
        )
    # A lower-case word is a preset, even a mistyped one: ids end in a version, such as -v0.
    own_preset = any(Path(folder, "env", f"{env}.yaml").is_file() for folder in folders)
    return "env" if own_preset or (env.isidentifier() and env.islower()) else "env.id"


def _ref_of(origin: Folder | Run | Study) -> str:
    run = origin.winner if isinstance(origin, Study) else origin
    if not isinstance(run, Run):
        return str(run)
    if run.ref is None:
        raise UserError("init needs a stored run: train it with store=True, or `save` it first.")
    return run.ref
