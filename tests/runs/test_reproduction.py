import json
import re
import shutil
from dataclasses import replace

import pytest
from small_runs import TRAIN, WALK
from stored_results import log_run

from evosearch.config.compose import compose
from evosearch.runs import refs
from evosearch.tracking import artifacts
from evosearch.training import experiment


def export_plainly(store, ref, target):
    """What `export` writes, less the figures."""
    record = store.get(ref)
    shutil.copytree(record.folder(), target)
    refs.write_record(record, target)


def mean_return(ran):
    return float(re.search(r"mean return (\S+)", ran.out)[1])


def test_reproduce_matches_and_changes_nothing(cli, store):
    ref = cli(*TRAIN, "repeats=2", "nes.sigma=0.07", r"+env.kwargs.note='\${oc.env:HOME}'").ref
    before = store.find()
    assert before[0].params["env.kwargs.note"] == "${oc.env:HOME}"
    ran = cli("reproduce", ref[:8], "workers=1")
    assert (ran.status, store.find()) == (0, before)
    assert before[0].tags["evosearch.weights_sha256"] in ran.out


def test_a_pruned_trial_reproduces_its_finished_repeats(cli, store):
    first = experiment.run(compose(*TRAIN), test=False)
    pruned = replace(first, settings=compose(*TRAIN, "repeats=8"))
    ran = cli("reproduce", log_run(store, pruned, role="trial", state="pruned"))
    assert ran.status == 0
    assert "validation return" in ran.out


@pytest.mark.parametrize(
    ("edit", "repeats", "status"),
    [
        (("GOAL = 1.0", "GOAL = 9.0"), 3, 1),
        (("uniform(-1, 1, 2)", "uniform(-1, 0.99999, 2)"), 3, 3),
        (("uniform(-1, 1, 2)", "uniform(-1, 0.99999, 2)"), 1, 1),
    ],
)
def test_a_mismatch_names_what_differs(cli, store, folder, edit, repeats, status):
    ref = cli(*TRAIN, f"repeats={repeats}").ref
    (folder / "walk.py").write_text(WALK.replace(*edit))
    ran = cli("reproduce", ref)
    assert ran.status == status
    assert "walk.py changed" in ran.out
    assert cli("reproduce", ref, "--trust-source").status == 0


def test_overrides_make_a_new_run_from_the_stored_config(cli, store):
    ref = cli(*TRAIN, "nes.sigma=0.07", "policy.hidden=[3]").ref
    varied = store.get(cli("reproduce", ref, "seed=5", "policy=linear", "de=shade").ref)
    rest = [line for line in TRAIN if not line.startswith("de.")]
    expected = compose(*rest, "nes.sigma=0.07", "seed=5", "policy=linear", "de=shade")
    assert artifacts.read_settings(varied.folder()) == experiment.sized(expected)
    assert varied.tags["evosearch.varies"] == ref
    assert "Did you mean seed?" in cli("reproduce", ref, "sead=5").err


def test_a_warm_started_export_runs_its_source_only_when_trusted(cli, store, tmp_path, monkeypatch):
    ref = cli(*TRAIN, f"init={cli(*TRAIN).ref}").ref
    export_plainly(store, ref, tmp_path / "away" / "export")
    monkeypatch.chdir(tmp_path / "away")
    for command in ("reproduce", "evaluate"):
        refused = cli(command, "export")
        assert refused.status == 2
        assert "--trust-source" in refused.err
        assert cli(command, "export", "--trust-source").status == 0
    assert [path.name for path in (tmp_path / "away").iterdir()] == ["export"]


def test_evaluate_plays_fresh_episodes_under_any_conditions(cli, store):
    ref = cli(*TRAIN).ref
    plain = mean_return(cli("evaluate", ref))
    tested = json.loads((store.get(ref).folder() / "repeats.json").read_text())["repeats"][0]
    assert plain != pytest.approx(tested["test_return"], rel=1e-3)
    assert mean_return(cli("evaluate", ref, "seed=1")) != plain
    richer = mean_return(cli("evaluate", ref, "+env.kwargs.bonus=2", "--episodes", 5))
    assert richer == pytest.approx(plain + 2, abs=2e-3)
    assert "7 fresh episodes" in cli("evaluate", "--episodes", 7, ref).out
    assert "has no effect on a trained policy" in cli("evaluate", ref, "nes.sigma=1").err
    assert "does not render" in cli("evaluate", ref, "--video", "walk.mp4").err
