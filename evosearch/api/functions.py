"""What the commands do, with objects in place of text."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evosearch.api.arguments import checked, recipe_of
from evosearch.api.objects import Folder, Run, Study
from evosearch.config.overrides import lines_of, parse
from evosearch.errors import UserError
from evosearch.policies.imports import import_path_restored
from evosearch.policies.saved import SavedPolicy
from evosearch.results.training import Progress, Result
from evosearch.runs import evaluation, plain, refs
from evosearch.runs.reproduction import Original
from evosearch.runs.studies import study_of
from evosearch.runs.warm_start import pin_start
from evosearch.settings.search import SearchSettings, refuse_retired
from evosearch.tracking.store import Store
from evosearch.training import experiment

if TYPE_CHECKING:
    from evosearch.policies.torch_policy import Policy

Env = str | Callable[..., Any] | Mapping[str, Any] | None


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
    recipe = recipe_of(overrides, {"env": env, **settings}, config_dir)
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
    from evosearch.sweeps.search import run_search

    aliases = {name: spec.alias or name for name, spec in SearchSettings.model_fields.items()}
    refuse_retired(f"search.{key}" for key in settings)
    values = {
        f"search.{aliases[key]}" if key in aliases else key: value
        for key, value in settings.items()
    }
    parsed = parse(checked(overrides))
    sweeps = lines_of(override for override in parsed if override.is_sweep_override())
    pins = lines_of(override for override in parsed if not override.is_sweep_override())
    default = "search=custom" if "space" in settings else "search=hybrid"
    recipe = recipe_of((default, *pins), {"env": env, **values}, config_dir)
    record = run_search(recipe, sweeps)
    if not record.selections:
        raise UserError(f"The study {record.name} ended without a winner. Give it more time.")
    return Study.read(record, recipe.settings().policy)


@import_path_restored()
def evaluate(
    ref: Folder | Run | Study,
    *overrides: str,
    episodes: int | None = None,
    video: Folder | None = None,
    trust_source: bool = False,
    config_dir: Folder | None = None,
    **settings: Any,
) -> evaluation.Evaluation:
    """What `evosearch evaluate` does, for a REF, a `Run` or a study's winner.

    Overrides and settings are given as to `train`, for `env`, `seed`, `test` and `workers`.
    """
    run = ref.winner if isinstance(ref, Study) else ref
    if isinstance(run, Run) and not trust_source:
        source: Original | Result = run.result
    else:
        source = _original(run.ref if isinstance(run, Run) else run)
    recipe = recipe_of(overrides, settings, config_dir)
    film = Path(video).expanduser() if video else None
    return evaluation.evaluate(
        source, recipe.overrides, recipe.values, recipe.folders,
        episodes=episodes, video=film, trust_source=trust_source,
    )  # fmt: skip


def load_study(name: str) -> Study:
    """A study in the working directory's store, by its name or by the id of any of its runs.

    It need not have finished. None of your own code is imported.
    """
    store = Store(create=False)
    parent = refs.subject(store, str(name))
    if parent.role != "study":
        raise UserError(f"{name} is a {parent.role}, not a study. `evosearch list` shows them all.")
    return Study.read(study_of(store, parent))


@import_path_restored()
def load_policy(ref: Folder | Run | Study, *secrets: str, trust_source: bool = False) -> "Policy":
    """The torch policy of a run id or prefix, a study, an exported folder or a weights file.

    A network of your own is imported by its name, or with `trust_source` from the stored source.
    For a stored run, `secrets` such as `"policy.token=..."` supply what was masked.
    """
    from evosearch.policies.torch_policy import to_module

    if isinstance(ref, Run | Study):
        return to_module((ref if isinstance(ref, Run) else ref.winner).result.policy)
    if isinstance(ref, Folder) and Path(ref).suffix == ".safetensors":
        return to_module(SavedPolicy.read(Path(ref).expanduser()))
    original = _original(ref)
    with original.code(trust_source):
        return to_module(original.policy_with(checked(secrets)))


def _original(ref: object) -> Original:
    if not isinstance(ref, Folder):
        raise UserError(f"{ref!r} is not a REF. A run has one only if it trained with store=True.")
    return Original(refs.resolve(ref))
