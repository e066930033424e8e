import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from stored_results import cartpole_settings, empty_store, make_result, random_policy

import evosearch
from evosearch.errors import UserError
from evosearch.runs import refs
from evosearch.runs.export import export
from evosearch.tracking import artifacts


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A warm-started run, whose store has since been deleted."""
    root = tmp_path_factory.mktemp("export")
    store, result = empty_store(root / "work"), make_result()
    spaces = result.policy.observation_space, result.policy.action_space
    start = random_policy(result.settings, *spaces, seed=1)
    run_id = store.start(result.settings, "run", "warm", start=start)
    store.finish(run_id, "complete", result)
    record = store.get(run_id)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(store.folder)
        export(run_id[:8], root / "paper é?%20")
    shutil.rmtree(store.folder)
    return root / "paper é?%20", record, result, start


def test_the_folder_is_a_ref_with_no_store(exported, tmp_path, monkeypatch):
    folder, record, result, start = exported
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "a store that must not be opened")
    found = refs.resolve(str(folder))
    assert found == record
    stored = artifacts.read_result(found.folder())
    assert (stored.settings, stored.repeats) == (result.settings, result.repeats)
    assert stored.policy.sha256 == result.policy.sha256
    assert artifacts.read_start(found.folder()).sha256 == start.sha256 != stored.policy.sha256
    assert not any(tmp_path.iterdir())


def test_the_folder_holds_what_a_paper_needs(exported):
    folder = exported[0]
    with (folder / "scores.csv").open() as file:
        assert [float(row["test_return"]) for row in csv.DictReader(file)] == [94, 104]
    assert (folder / "figures/learning_curve.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (folder / "figures/learning_curve.svg").read_text()
    for name in ("curves.csv", "report.html", "experiment.yaml", "versions.json"):
        assert (folder / name).stat().st_size


def test_only_an_empty_folder_is_written_to(exported, tmp_path):
    assert export(exported[0], tmp_path) == exported[1]
    (tmp_path / "report.html").write_text("edited")
    for target in (tmp_path, tmp_path / "report.html"):
        with pytest.raises(UserError, match="not an empty folder"):
            export(exported[0], target)
    assert (tmp_path / "report.html").read_text() == "edited"


def test_a_run_without_a_result_leaves_no_folder(store, tmp_path):
    run_id = store.start(cartpole_settings(), "run", "unfinished")
    with pytest.raises(UserError, match="finished training"):
        export(run_id, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("content", ["", "[1]", '{"format": 1}', '{"format": 99}'])
def test_a_damaged_or_newer_export_is_named(tmp_path, content):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(UserError, match=r"run\.json.* (damaged|newer)"):
        refs.resolve(tmp_path)


def test_onnx_adds_the_saved_policy_but_not_to_a_grid(exported, cli, store):
    import onnxruntime

    assert "policy.onnx" in cli("export", exported[0], "out", "--onnx").out
    observations = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    (actions,) = onnxruntime.InferenceSession("out/policy.onnx").run(
        None, {"observation": observations}
    )
    assert list(actions) == list(map(evosearch.load_policy("out").act, observations))

    grid = store.start(cartpole_settings(), "grid", "grid-0")
    assert "Give one of its runs" in cli("export", grid, "all", "--onnx").err
    assert not Path("all").exists()
