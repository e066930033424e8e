import shutil
import time

import pytest
from tiny_studies import SMALL_ENDING, TINY

from evosearch.config.compose import Recipe
from evosearch.sweeps import driver
from evosearch.sweeps.search import run_search
from evosearch.tracking.store import Store


@pytest.fixture(scope="package")
def empty_database(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("empty")).folder / "mlflow.db"


@pytest.fixture
def store(tmp_path, monkeypatch, empty_database):
    """The working directory's. Copying a database is much quicker than making one."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(empty_database, tmp_path)
    return Store()


@pytest.fixture
def search(store, monkeypatch):
    """Runs a tiny search, without the report and the model, which take most of its time."""
    monkeypatch.setattr(driver, "publish", lambda store, study: None)

    def run(*overrides, sweeps=(), clock=time.time, **values):
        return run_search(
            Recipe(("search=hybrid", *TINY, *SMALL_ENDING, *overrides), values), sweeps, clock
        )

    return run
