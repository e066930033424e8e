import gc
import os
import sys
import uuid
from functools import partial
from pathlib import Path

import pytest
import servers
from hydra.core.hydra_config import HydraConfig
from hypothesis import settings
from small_runs import WALK, run_cli
from stored_results import empty_store

gc.set_threshold(50_000)  # the libraries' objects are many, and walking them is slow
os.environ["PYTHONPATH"] = str(Path(__file__).parent / "support")
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("MLFLOW_TRACKING_URI", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no core is left waiting for one at the end."""
    items.sort(key=lambda item: item.path.parent.name != "sweeps")


@pytest.fixture(autouse=True)
def no_hydra_app(monkeypatch):
    """`--cfg` and `--info` leave Hydra's global config set, which a later test would take for a
    host app's."""
    monkeypatch.setattr(HydraConfig.instance(), "cfg", None)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The user's working directory, with their env and no store."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "work" / "walk.py").write_text(WALK)
    yield tmp_path / "work"
    sys.modules.pop("walk", None)


@pytest.fixture
def store(folder):
    return empty_store(folder)


@pytest.fixture
def cli(folder, capsys):
    return partial(run_cli, capsys)


@pytest.fixture(scope="session")
def database_server():
    if servers.postgres_programs() is None:
        pytest.skip("PostgreSQL is not installed (Debian: apt-get install postgresql).")
    with servers.postgres() as server:
        yield server


@pytest.fixture
def postgres_url(database_server):
    return database_server.new_database(f"test_{uuid.uuid4().hex}")
