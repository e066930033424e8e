"""What a launcher's job is sent. It may hold passwords, and launchers write it to a shared disk,
so it is encrypted. The key travels in the job's environment, as MLFLOW_TRACKING_URI does."""

import os
import pickle
from typing import Any

import cloudpickle
from cryptography.fernet import Fernet

from evosearch.errors import UserError
from evosearch.policies.imports import search_working_directory

_KEY = "EVOSEARCH_JOB_KEY"


def seal(content: object) -> bytes:
    # One key for the life of this process, since joblib keeps its workers between launches.
    key = os.environ.setdefault(_KEY, Fernet.generate_key().decode())
    return Fernet(key).encrypt(cloudpickle.dumps(content))


def unseal(sealed: bytes) -> Any:
    if _KEY not in os.environ:
        raise UserError(
            "The job did not inherit the environment of the command that launched it. "
            "Add +hydra.launcher.additional_parameters.export=ALL."
        )
    search_working_directory()
    return pickle.loads(Fernet(os.environ[_KEY]).decrypt(sealed))
