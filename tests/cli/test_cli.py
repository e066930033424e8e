import json
import subprocess
import sys

import pytest
import yaml
from small_runs import TRAIN

from evosearch.cli.arguments import COMMANDS
from evosearch.tracking.store import Store


def test_help_loads_nothing_heavy():
    python = [sys.executable, "-X", "importtime", "-m", "evosearch", "--help"]
    shown = subprocess.run(python, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in shown.stderr.splitlines()}
    assert not imported & {"numpy", "hydra", "pydantic", "torch", "mlflow", "numba", "rich"}
    assert all(word in shown.stdout for word in (*COMMANDS, "lunar_lander", "hybrid"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nes.sigm=1", "Did you mean nes.sigma?"),
        ("-m seed=0,1 switchover=2", "switchover=2"),
        ("env.id=LunarLander-v2", "v3"),
        ("env.id=Nowhere-v0", "env.id=Nowhere-v0"),
        ("search=hybrid env=cartpole", "evosearch -m search=hybrid env=cartpole"),
        ("seed=0,1", "evosearch -m seed=0,1"),
        ("env=cartpole init=abc123", "init takes a REF"),
        ("--config-dir nowhere", "nowhere does not exist"),
        ("lst", "Did you mean list?"),
        ("-m list", "The command comes first"),
        ("list nothing", "there is no store"),
        ("report nothing", "there is no store"),
        ("reproduce nothing", "there is no store"),
        ("evaluate nothing", "there is no store"),
        ("compare a b", "there is no store"),
        ("export nothing out", "there is no store"),
        ("ui", "There are no runs"),
    ],
)
def test_bad_input_gets_a_short_error_and_leaves_nothing(cli, folder, arguments, message):
    ran = cli(*arguments.split())
    assert ran.status == 2
    assert message in ran.err
    assert ran.err.startswith("Error: ")
    assert len(ran.err.splitlines()) <= 3
    assert [path.name for path in folder.iterdir()] == ["walk.py"]


def test_listing_an_empty_folder_makes_no_store(cli, folder):
    assert json.loads(cli("list", "--json").out) == []
    assert [path.name for path in folder.iterdir()] == ["walk.py"]


@pytest.mark.parametrize(
    ("flags", "text"), [("--hydra-help", "--config-name"), ("--info searchpath", "evosearch.conf")]
)
def test_hydras_own_flags_work(cli, flags, text):
    assert text in cli(*flags.split()).out


def test_cfg_shows_what_would_run_with_flags_anywhere(cli):
    shown = yaml.safe_load(cli("seed=3", "--cfg", "job", "env.id=A-v0").out)
    assert (shown["seed"], shown["env"]["id"], shown["env"]["threshold"]) == (3, "A-v0", None)
    url = "search.storage=postgresql://me:hunter2@localhost/db?sslmode=require"
    assert "me:***@localhost" in cli("search=hybrid", url, "--cfg", "job").out
    assert "hunter2" not in cli("search=hybrid", url).err


def test_a_run_is_stored_listed_and_reported_with_no_litter(cli, folder):
    ran = cli(*TRAIN, "+env.kwargs.note='https://me:hunter2@localhost/'")
    assert "gymnasium back end" in ran.err
    assert sorted(path.name for path in folder.iterdir()) == ["mlflow.db", "mlruns", "walk.py"]
    assert not any(b"hunter2" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert Store().get(ran.ref).state == "complete"
    assert ran.ref in cli("list", "--csv").out
    assert cli("report", ran.ref[:6], "--output", "page.html").status == 0
    assert ran.ref in (folder / "page.html").read_text()
    assert cli("report", ran.ref, "--output", "walk.py/page.html").status == 2


def test_hydras_own_sweeper_still_runs_jobs(cli, store):
    assert cli("-m", "hydra/sweeper=basic", *TRAIN, "seed=1,2").status == 0
    assert [run.params["seed"] for run in store.find(state="complete")] == ["1", "2"]


def test_a_bug_in_the_users_code_keeps_its_traceback(cli, store, monkeypatch):
    monkeypatch.setenv("WALK_TRAP", "bug")
    ran = cli(*TRAIN)
    assert ran.status == 1
    assert 'walk.py", line' in ran.err
    (run,) = store.find()
    assert run.state == "failed"
    assert "a bug in the env" in run.reason
