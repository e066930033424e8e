"""What the functions of the Python interface return."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evosearch.errors import UserError
from evosearch.reporting.listing import flat_trials
from evosearch.reporting.trials import ranking
from evosearch.results.records import RunRecord, StudyRecord, TrialRecord
from evosearch.results.training import Result
from evosearch.settings.run import PolicySettings
from evosearch.tracking import artifacts

if TYPE_CHECKING:
    import optuna
    import pandas as pd

    from evosearch.policies.torch_policy import Policy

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
    def test_metrics(self) -> dict[str, float]:
        """The mean of each of `env.metrics`."""
        return self.result.test_metrics

    @property
    def validation_metrics(self) -> dict[str, float]:
        return self.result.validation_metrics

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


@dataclass(frozen=True, repr=False)
class Study:
    """A search, as of its newest final selection. Before the first one, it has only trials."""

    record: StudyRecord
    winners: dict[str, Run]
    """By the env's name. There are several under `search.envs`, and `winner` is the first."""
    baselines: dict[str, Run]

    @classmethod
    def read(cls, record: StudyRecord, network: PolicySettings | None = None) -> Self:
        """The store has no secrets, so the network's come from the caller's own settings."""
        winners, baselines = {}, {}
        for chosen in record.selections[-1:]:
            for env, part in (chosen.envs or {record.settings.env.name: chosen}).items():
                winners[env] = _stored(part.winner, network)
                if part.baseline.state == "complete":
                    baselines[env] = _stored(part.baseline, network)
        return cls(record, winners, baselines)

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def winner(self) -> Run:
        self._require_winner()
        return next(iter(self.winners.values()))

    @property
    def baseline(self) -> Run | None:
        """The defaults, on the winner's seeds; None if they failed to train."""
        return self.baselines.get(self.record.settings.env.name)

    @property
    def params(self) -> dict[str, Any]:
        """The winner's values of the searched keys."""
        self._require_winner()
        return self.record.selections[-1].trial.params

    @cached_property
    def trials(self) -> tuple[TrialRecord, ...]:
        """Best first."""
        return tuple(ranking(self.record))

    def to_dataframe(self) -> "pd.DataFrame":
        """The rows and columns of `evosearch list STUDY --csv`."""
        import pandas as pd

        columns, rows = flat_trials(self.record)
        return pd.DataFrame(rows, columns=columns)

    def to_optuna(self) -> "optuna.Study":
        """A copy in memory. Its `best_trial` has the top score, and need not be the winner."""
        from evosearch.tuning.as_optuna import as_optuna

        return as_optuna(self.record)

    def _require_winner(self) -> None:
        if not self.winners:
            raise UserError(f"The study {self.name} has no winner yet. Its command finishes it.")

    def __repr__(self) -> str:
        won = f", params={self.params}, winner={self.winner}" if self.winners else ""
        return f"Study(name={self.name!r}, trials={len(self.trials)}{won})"


def _stored(record: RunRecord, network: PolicySettings | None) -> Run:
    result = artifacts.read_result(record.folder())
    if network:
        settings = result.policy.settings.with_secrets_of(network)
        result = replace(result, policy=replace(result.policy, settings=settings))
    return Run(result, record.run_id)
