"""The policy that `init` names."""

from pathlib import Path

from evosearch.errors import UserError
from evosearch.policies.saved import SavedPolicy
from evosearch.runs import refs
from evosearch.settings.run import Settings
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store
from evosearch.training.experiment import network_of


def pin_start(store: Store, settings: Settings) -> tuple[Settings, SavedPolicy | None]:
    """Loads the policy that `init` names. A study's name or a prefix becomes a full run id."""
    if settings.init is None:
        return settings, None
    path = Path(settings.init).expanduser()
    if folder := refs.exported_folder(path):
        start = SavedPolicy.read(folder / artifacts.POLICY)
    elif path.suffix == ".safetensors":
        start = SavedPolicy.read(path)
    else:
        try:
            origin = refs.resolve_in(store, settings.init)
            start = artifacts.read_result(origin.folder()).policy
        except UserError as error:
            raise type(error)(f"init takes a REF or a .safetensors file. {error}") from None
        settings = settings.replace({"init": origin.run_id})
    network = network_of(settings)
    try:
        network.load(start)
    except UserError as error:
        raise UserError(f"init={settings.init}: {error}") from None
    return settings, start
