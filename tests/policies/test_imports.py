import sys

import pytest

from evosearch.errors import UserError
from evosearch.policies.imports import find, import_path_restored


def test_the_working_directory_is_searched_only_during_a_call(tmp_path, monkeypatch):
    (tmp_path / "beside_the_host.py").write_text("def lazy():\n    import its_sibling\n")
    (tmp_path / "its_sibling.py").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    before = list(sys.path)
    with import_path_restored():
        with import_path_restored():
            lazy = find("beside_the_host:lazy", "key")
        lazy()
    with pytest.raises(UserError), import_path_restored():
        find("beside_the_host:missing", "key")
    assert sys.path == before
