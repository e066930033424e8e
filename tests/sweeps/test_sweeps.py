import json
import os
from pathlib import Path

import pytest
from tiny_studies import SMALL_ENDING, TINY, plant

from evosearch.cli.main import main
from evosearch.cluster.launchers import Launcher
from evosearch.tracking import artifacts
from evosearch.training import experiment


def test_a_failed_point_fails_alone_and_the_same_command_retries_it(store, capsys):
    arguments = ["-m", *TINY, "seed=0,1", "switchover=0,1", "repeats=2"]
    plant("segfault")
    assert main(arguments) != 0
    assert "1 of 4 runs failed" in capsys.readouterr().err
    (parent,) = store.find(role="grid")
    failed, *others = store.find(parent=parent.run_id)
    assert (parent.state, failed.name) == ("failed", "seed=0 switchover=0")
    assert (parent.params["seed"], parent.params["repeats"]) == ("[0, 1]", "2")
    assert "SIGSEGV" in failed.reason
    assert [run.state for run in others] == ["complete"] * 3

    assert main([*arguments, "workers=2"]) == 0
    assert [run.state for run in store.find(role="grid")] == ["complete"]
    retried, *untouched = store.find(parent=parent.run_id)
    assert (retried.run_id, untouched) == (failed.run_id, others)
    alone = experiment.run(artifacts.read_settings(retried.folder()))
    assert retried.tags["evosearch.weights_sha256"] == alone.policy.sha256
    assert retried.metrics["test/return"] == alone.test_return


def test_a_list_of_seeds_makes_a_study_each_and_other_lists_are_choices(search, store):
    sweeps = ["seed=1,2", "de=glob(rand?bin)"]
    settings = ["search.name=pair", "search.trials=2", "switchover=1", "search.sampler=grid"]
    assert main(["-m", "search=custom", *TINY, *SMALL_ENDING, *settings, *sweeps]) == 0
    assert [run.study for run in store.find(role="study")] == ["pair-seed-1", "pair-seed-2"]
    drawn = {run.params["de.name"] for run in store.find(role="trial") if run.name == "trial 1"}
    assert drawn <= {"rand1bin", "rand2bin"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["switchover=0,2"], "switchover=2"),
        (["env.factory=tiny_studies:Dial,tiny_studies:Dail"], "Dail"),
        (["switchover=interval(0,1)"], "search=custom"),
        (["seed=0,1", "hydra/launcher=submitit_slurm"], "MLFLOW_TRACKING_URI=http://"),
        (["search=hybrid", "hydra/launcher=submitit_slurm"], "search.storage=postgresql://"),
        (["seed=0,1", "hydra/launcher=submitit_local", "hydra.launcher.nodes=2"], "one node"),
        (["search=hybrid", "seed=0,-1"], "seed=-1"),
        (["search=hybrid", "budget.steps=10,20"], "cannot be searched"),
    ],
)
def test_a_bad_point_is_refused_before_anything_runs(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    assert main(["-m", *TINY, *arguments]) != 0
    error = capsys.readouterr().err
    assert message in error
    assert "Traceback" not in error
    assert not Path("mlflow.db").exists()


def test_a_grid_is_known_by_its_name_and_runs_anew_once_finished(store, capsys):
    arguments = ["-m", *TINY, "seed=0,1"]
    assert main(arguments) == main(arguments) == 0
    first, second = store.find(role="grid")
    assert len(store.find(role="run")) == 4
    capsys.readouterr()
    assert main(["list", second.name, "--json"]) == 0
    listed = [row["run_id"] for row in json.loads(capsys.readouterr().out)]
    assert listed == [run.run_id for run in store.find(parent=second.run_id)]
    assert first.name == second.name


def test_a_grids_truncated_journal_adds_no_run(store):
    assert main(["-m", *TINY, "seed=0,1"]) == 0
    runs = [run.run_id for run in store.find()]
    (journal,) = store.files.rglob("journal.log")
    journal.write_bytes(journal.read_bytes().partition(b"slot 0")[0])
    assert main(["-m", *TINY, "seed=0,1"]) == 0
    assert [run.run_id for run in store.find(state="complete")] == runs


def test_slurms_jobs_pass_their_cores_on_to_srun(store, monkeypatch):
    """submitit writes the script that it would submit, for a made-up Slurm that refuses it."""
    Path("bin").mkdir()
    for program in ("srun", "sbatch", "squeue"):
        Path("bin", program).write_text(f"#!/bin/sh\nexit {int(program == 'sbatch')}\n")
        Path("bin", program).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)
    monkeypatch.setattr(Launcher, "check", lambda *_: None)
    slurm = "hydra/launcher=submitit_slurm", "hydra.launcher.cpus_per_task=3"
    assert main(["-m", *TINY, "seed=0,1", *slurm]) != 0
    (script,) = store.files.rglob("*.sh")
    assert "export SRUN_CPUS_PER_TASK=3\n" in script.read_text()
    assert [run.state for run in store.find()] == ["killed"]
