import pytest
from stored_results import empty_store


@pytest.fixture
def store(tmp_path, monkeypatch):
    """In the working directory."""
    store = empty_store(tmp_path / "work")
    monkeypatch.chdir(store.folder)
    return store
