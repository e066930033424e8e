import shutil
import uuid

import pytest
import servers
from tiny_studies import SMALL_ENDING, TINY

from evosearch.config.compose import Recipe
from evosearch.studies import stages
from evosearch.studies.search import run_search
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
    monkeypatch.setattr(stages, "publish", lambda store, study: None)

    def run(*overrides, sweeps=(), **values):
        return run_search(
            Recipe(("search=hybrid", *TINY, *SMALL_ENDING, *overrides), values), sweeps
        )

    return run


@pytest.fixture(scope="session")
def database_server():
    if servers.postgres_programs() is None:
        pytest.skip("PostgreSQL is not installed (Debian: apt-get install postgresql).")
    with servers.postgres() as server:
        yield server


@pytest.fixture
def postgres_url(database_server):
    return database_server.new_database(f"test_{uuid.uuid4().hex}")
