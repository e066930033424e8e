"""Which experiment a new run goes to. We never restore one, or change what others made."""

import configparser
import getpass
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path
from urllib.parse import unquote, urlsplit

from evosearch.core.tags import Tag
from evosearch.tracking.artifacts import FORMAT
from evosearch.tracking.connection import all_pages, our_switches, suppress_codes
from evosearch.tracking.errors import RefusedError

with our_switches():
    from mlflow import MlflowClient
    from mlflow.entities import Experiment, ViewType


def user_names(uri: str) -> list[str]:
    """The login on a server, if any, and then the account on this machine. The first one signs
    new runs. The second is what runs were signed with before there was a login."""
    names = [_login(uri) if uri.startswith("http") else None]
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names.append(getpass.getuser())
    return [name for name in names if name] or ["unknown"]


def _login(uri: str) -> str | None:
    """Looks where MLflow does, in the same order."""
    saved = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error, RuntimeError):
        saved.read(Path.home() / ".mlflow/credentials")
    url = urlsplit(uri)
    if url.username and url.password:  # A name with no password may be a token.
        return unquote(url.username)
    return os.environ.get("MLFLOW_TRACKING_USERNAME") or saved.get(
        "mlflow", "mlflow_tracking_username", fallback=None
    )


@dataclass(frozen=True)
class Experiments:
    mlflow: MlflowClient
    users: list[str]
    location: str | None
    """Where a SQLite store keeps its files. Everything in such a store is the user's own."""

    def choose(self, chosen: Mapping[str, str], env: str) -> str:
        """`chosen` has the id or the name of the experiment that the user asked for, if any."""
        if chosen.get("id"):
            return self._by_id(chosen["id"])
        return self._by_name(chosen["name"]) if chosen.get("name") else self._of_env(env)

    def _by_id(self, experiment_id: str) -> str:
        with suppress_codes("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            if self.is_active(experiment_id):
                return experiment_id
        raise RefusedError(
            f"MLFLOW_EXPERIMENT_ID={experiment_id} names a deleted experiment, or none at all."
        )

    def _by_name(self, wanted: str) -> str:
        """A deleted experiment keeps its name, so the next one is `NAME (2)`."""
        name, later_names = wanted, (f"{wanted} ({number})" for number in count(2))
        find, tags = self.mlflow.get_experiment_by_name, {Tag.USER: self.users[0]}
        while True:
            if find(name) is None and (created := self._create(name, tags)):
                return created
            if (found := find(name)) and found.lifecycle_stage == "active":
                return str(found.experiment_id)
            name = next(later_names)

    def _of_env(self, env: str) -> str:
        """The user's own experiment for this env, whatever it is called by now."""
        tags = {Tag.FORMAT: str(FORMAT), Tag.ENV: env, Tag.USER: self.users[0]}
        owner = "evosearch" if self.location else self.users[0]
        names = chain([env, f"{env} ({owner})"], (f"{env} ({owner} {n})" for n in count(2)))
        # A name that is taken may have just been taken by another of our processes.
        while not (found := self._find_own(env) or self._create(next(names), tags)):
            continue
        return found

    def is_active(self, experiment_id: str) -> bool:
        return bool(self.mlflow.get_experiment(experiment_id).lifecycle_stage == "active")

    def is_own(self, user: str | None) -> bool:
        return self.location is not None or user in self.users

    def _find_own(self, env: str) -> str | None:
        experiments: list[Experiment] = all_pages(self.mlflow.search_experiments)
        for experiment in experiments:
            if experiment.tags.get(Tag.ENV) == env and self.is_own(experiment.tags.get(Tag.USER)):
                return str(experiment.experiment_id)
        for experiment in experiments:
            if Tag.FORMAT in experiment.tags and not {Tag.ENV, Tag.USER} <= experiment.tags.keys():
                with suppress_codes("PERMISSION_DENIED"):
                    if self._adopt(experiment.experiment_id, env):
                        return str(experiment.experiment_id)
        return None

    def _adopt(self, experiment_id: str, env: str) -> bool:
        """Tags an experiment of ours as this env's, if its first run shows that it is."""
        search = partial(self.mlflow.search_runs, [experiment_id], "", ViewType.ALL, 1)
        for first in search(order_by=["attributes.start_time ASC"]):
            if first.data.tags.get(Tag.ENV) == env and self.is_own(first.info.user_id):
                self.mlflow.set_experiment_tag(experiment_id, Tag.USER, self.users[0])
                self.mlflow.set_experiment_tag(experiment_id, Tag.ENV, env)
                return True
        return False

    def _create(self, name: str, tags: dict[str, str]) -> str | None:
        """Gives None if the name is taken."""
        with suppress_codes("RESOURCE_ALREADY_EXISTS"):
            return self.mlflow.create_experiment(name, self.location, tags)
        return None
