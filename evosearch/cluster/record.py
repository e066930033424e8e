"""A sweep's one record: its state, and that of each job. MLflow only shows what is written here."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import count
from typing import Any

from evosearch.cluster.storage import Storage
from evosearch.results.records import JobStatus, State
from evosearch.tuning.optuna_terms import Direction

_JOB = "job "


class SweepRecord:
    """The system attributes of an Optuna study, as of the last `refresh`. Write in a transaction.

    A sweep that starts over under the same name leaves its record alone, and takes the next
    edition: the study "NAME (2)", and so on. By default this opens the newest.
    """

    def __init__(
        self,
        storage: Storage,
        name: str,
        directions: Sequence[Direction] = ("maximize",),
        edition: int | None = None,
    ) -> None:
        self.storage = storage
        for self.edition in count(edition or 1):
            self.name = name if self.edition == 1 else f"{name} ({self.edition})"
            self.study_id = storage.study_id(self.name, directions)
            self.attrs = dict(storage.optuna.get_study_system_attrs(self.study_id))
            if edition or not self.is_superseded:
                break

    def refresh(self) -> None:
        self.attrs = dict(self.storage.optuna.get_study_system_attrs(self.study_id))

    def set(self, key: str, value: Any) -> None:
        self.storage.optuna.set_study_system_attr(self.study_id, key, value)
        self.attrs[key] = value

    @property
    def is_superseded(self) -> bool:
        return "superseded" in self.attrs

    @property
    def parent_id(self) -> str:
        """Of the MLflow run that shows the sweep. Empty until it has begun."""
        return str(self.attrs.get("parent", ""))

    @property
    def state(self) -> State:
        state: State = self.attrs.get("state", ["killed"])[0]
        return state

    @property
    def reason(self) -> str | None:
        reason: str | None = self.attrs.get("state", [None])[-1]
        return reason

    def job(self, name: str) -> JobStatus | None:
        fields = self.attrs.get(_JOB + name)
        return JobStatus(**fields) if fields else None

    def jobs(self) -> list[JobStatus]:
        return [JobStatus(**fields) for key, fields in self.attrs.items() if key.startswith(_JOB)]

    def put(self, job: JobStatus) -> None:
        self.set(_JOB + job.name, asdict(job))
