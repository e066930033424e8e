"""Data that earlier versions stored must still open. scripts/make_store_fixture.py made it."""

import shutil
import tarfile
from pathlib import Path

import pytest
from stored_results import log_run, make_result

from evosearch.config.compose import Recipe
from evosearch.runs import refs
from evosearch.runs.export import export
from evosearch.runs.studies import read_study
from evosearch.tracking import artifacts, internals
from evosearch.tracking.store import Store
from evosearch.training import experiment


@pytest.fixture(scope="module", params=range(1, artifacts.FORMAT + 1))
def root(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("format")
    with tarfile.open(Path(__file__).parent / f"formats/{request.param}.tar.xz") as archive:
        archive.extractall(root, filter="data")
    return root


def test_the_store_is_read(root):
    store = Store(root / "store")
    study = read_study(store, "tiny")
    assert len(study.trials) == 5
    assert study.selections[-1].winner == refs.resolve_in(store, "tiny")
    for record in store.find(state="complete"):
        if record.role != "study":
            result = artifacts.read_result(record.folder())
            assert result.policy.sha256 == record.tags["evosearch.weights_sha256"]
            assert result.validation_return == pytest.approx(record.metrics["validation/return"])
    (warm,) = store.find(role="run")
    assert artifacts.read_start(warm.folder()).sha256 == warm.tags["evosearch.init_sha256"]


def test_the_store_is_written_to(root):
    store = Store(root / "store")
    if store.database.revision() not in internals.known_revisions():
        pytest.skip("A newer MLflow than this one wrote the store.")
    added = store.client.mlflow.get_run(log_run(store, make_result()))
    assert added.info.artifact_uri.startswith(root.as_uri())


def test_a_winner_is_exported_with_the_report_of_its_study(root, tmp_path, monkeypatch):
    monkeypatch.chdir(root / "store")
    assert export("tiny", tmp_path).role == "winner"
    trials = Store().find(role="trial")
    report = (tmp_path / "report.html").read_text()
    assert all(trial.run_id[:8] in report for trial in trials)
    assert (tmp_path / "model/MLmodel").exists()


def test_the_exported_policy_still_plays(root):
    record = refs.resolve(root / "export")
    result = artifacts.read_result(record.folder())
    assert result.test_return == pytest.approx(record.metrics["test/return"])
    returns = experiment.evaluate(result.settings, result.policy, episodes=5, seed=0)
    assert returns.mean() == pytest.approx(record.metrics["test/saved_return"], rel=0.5)


def test_a_stored_config_and_its_winner_yaml_keep_their_meaning(root, tmp_path):
    stored = artifacts.read_result(root / "export")
    (tmp_path / "experiment").mkdir()
    shutil.copy(root / "export/winner.yaml", tmp_path / "experiment")
    assert Recipe(("experiment=winner",), folders=(str(tmp_path),)).settings() == stored.settings
    assert (stored.settings.restarts, stored.settings.budget.strict) == (False, False)
    assert stored.settings.train.sharpness == stored.settings.nes.rank_share == 1
