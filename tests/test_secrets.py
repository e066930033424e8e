"""Made-up secrets, planted in every way, are in no byte that is written or printed."""

import base64
import hashlib
import re
import sys
import zipfile
from pathlib import Path

import pytest
from small_runs import TRAIN, run_cli
from tiny_studies import SMALL_ENDING, TINY

import evosearch
from evosearch.errors import UserError

VAULT = '''\
import hashlib
from pathlib import Path

import gymnasium
from tiny_studies import Dial


def require_real(**given):
    """Fails as clients do, quoting what it was given."""
    digest = hashlib.sha256(repr(sorted(given.items())).encode()).hexdigest()
    if digest not in Path(__file__).with_name("digests").read_text():
        raise ConnectionError(f"refused {given}")


class Vault(Dial):
    def __init__(self, file, **secrets):
        super().__init__()
        assert Path(file).read_text() == "data"
        require_real(**secrets)
        self.secrets = secrets

    def reset(self, **options):
        if self.in_worker and Path("lock").exists():
            Path("lock").unlink()
            raise RuntimeError(f"locked out: {' '.join(map(str, self.secrets.values()))}")
        return super().reset(**options)


def wrap(env, **secrets):
    require_real(**secrets)
    return gymnasium.Wrapper(env)


def network(observation_space, action_space, **secrets):
    import torch

    require_real(**secrets)
    return torch.nn.Linear(2, 1)
'''
ENVIRONMENT = {"FIRST": "Planted01x", "SECOND": "Planted02x", "THIRD": "Planted03x"}
FROM_ENVIRONMENT = {
    "whole": ("${oc.env:FIRST}", "Planted01x"),
    "inside": ("'id-${oc.env:SECOND}'", "id-Planted02x"),
    "listed": ("['${oc.env:THIRD}']", ["Planted03x"]),
    "through": ("${env.kwargs.inside}", "id-Planted02x"),
}
LITERALS = {
    "password": "Planted04x",
    "api_key": "Planted05x",
    "query": "https://h.invalid/x?api_key=Planted06x",
    "user": "https://Planted07x@h.invalid/x",
    "login": "postgresql://ada:Planted08x@h.invalid/x",
    "dsn": "host=h.invalid password=Planted09x",
}
TYPED = (
    *(f"+env.kwargs.{key}='{value}'" for key, value in LITERALS.items()),
    "env.wrappers=[{_target_:vault.wrap,token:Planted10x,other:'${oc.env:FIRST}'}]",
    "+policy.secret=Planted11x",
)
PLANTED = (
    "env.factory=vault:Vault",
    "policy=module",
    "policy._target_=vault:network",
    "+policy.other=${oc.env:SECOND}",
    "+env.kwargs.file=${oc.env:DATA}/a.csv",
    *(f"+env.kwargs.{key}={typed}" for key, (typed, _) in FROM_ENVIRONMENT.items()),
    *TYPED,
)


@pytest.fixture(autouse=True)
def _no_known_secrets(monkeypatch):
    monkeypatch.setattr("evosearch.core.secrets._known", {})


@pytest.fixture
def vault(folder, store, monkeypatch):
    """The user's code accepts only the real secrets, which it knows by their digests."""
    (folder / "vault.py").write_text(VAULT)
    accepted = (
        {key: value for key, (_, value) in FROM_ENVIRONMENT.items()} | LITERALS,
        {"token": "Planted10x", "other": "Planted01x"},
        {"secret": "Planted11x", "other": "Planted02x"},
    )
    digests = (hashlib.sha256(repr(sorted(a.items())).encode()).hexdigest() for a in accepted)
    (folder / "digests").write_text("\n".join(digests))
    (data := folder.parent / "Planted13x").mkdir()
    (data / "a.csv").write_text("data")
    for name, value in (ENVIRONMENT | {"DATA": str(data)}).items():
        monkeypatch.setenv(name, value)
    yield
    sys.modules.pop("vault", None)


def contents(path):
    """A file's bytes, and those that are packed inside it."""
    yield (data := path.read_bytes())
    yield from map(base64.b64decode, re.findall(rb"base64,([\w+/=]+)", data))
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())


def leaks(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [
        str(path)
        for path in files
        if any(b"Planted" in data for data in (bytes(path), *contents(path)))
    ]


def test_no_secret_is_written_or_printed(vault, folder, store, capfd, monkeypatch):
    printed = []

    def cli(*arguments, status=0):
        ran = run_cli(capfd, *arguments)
        printed.append(ran.out + ran.err)
        assert ran.status == status, ran.err
        return ran

    (folder / "lock").touch()
    small = (*TINY[2:], *SMALL_ENDING, "search.trials=3", "repeats=1", "budget.steps=60")
    hidden = "+hydra.job.env_set.A_TOKEN=Planted12x"
    search = cli("-m", "search=hybrid", "search.name=safe", *small, *PLANTED, hidden)
    assert "could not be stored" not in search.err
    (failed,) = store.find(state="failed")
    assert "locked out: ${oc.env:FIRST}" in failed.reason
    for command in ("reproduce", "evaluate"):
        refusal = cli(command, "safe", status=2).err
        assert all(
            key in refusal for key in ("env.kwargs.dsn", "wrappers.0.token", "policy.secret")
        )
    runs = store.find()
    assert "bit for bit" in cli("reproduce", "safe", *TYPED).out
    assert "mean return" in cli("evaluate", "safe", *TYPED).out
    assert store.find() == runs
    assert "refused" in cli(*TINY[2:], *PLANTED, "+env.kwargs.extra=1", status=1).err

    assert evosearch.load_policy("safe", TYPED[-1]).act([0.0, 1.0]).shape == (1,)
    with pytest.raises(UserError, match=r"policy\.secret holds a secret"):
        evosearch.load_policy("safe")

    for name in (*ENVIRONMENT, "DATA"):
        monkeypatch.delenv(name)
    for command in (
        ["list"],
        ["list", "safe", "--json"],
        ["report", "safe"],
        ["export", "safe", "out"],
    ):
        cli(*command)
    assert "variable DATA" in cli("evaluate", "out", *TYPED, status=2).err

    names = {path.name for path in folder.rglob("*")}
    assert names >= {"mlflow.db", "journal.log", "winner.yaml", "report.html", "MLmodel"}
    assert "whole: ${oc.env:FIRST}" in (folder / "out" / "config.yaml").read_text()
    assert leaks(folder) == []
    assert [text for text in printed if "Planted" in text] == []


def test_points_that_differ_in_a_secret_alone_are_trained_apart(cli, store, folder):
    notes = "+env.kwargs.note='https://Planted1@h','https://Planted2@h'"
    ran = cli("-m", *TRAIN, notes)
    assert len({run.name for run in store.find(role="run", state="complete")}) == 2
    assert leaks(folder) == []
    assert "Planted" not in ran.out + ran.err


def test_reproduce_looks_the_secret_up_again_and_tells_a_change_from_a_secret(
    cli, store, monkeypatch
):
    monkeypatch.setenv("FIRST", "Planted01x")
    ref = cli(*TRAIN, "+env.kwargs.note='https://a:${oc.env:FIRST}@h'").ref
    assert "bit for bit" in cli("reproduce", ref).out
    monkeypatch.delenv("FIRST")
    assert "FIRST" in cli("reproduce", ref).err
    assert "bit for bit" in cli("reproduce", ref, "+env.kwargs.note=https://a:Planted01x@h").out

    ref = cli(*TRAIN, "+env.kwargs.note=https://a:Planted02x@h").ref
    assert "bit for bit" in cli("reproduce", ref, "env.kwargs.note=https://a:Rotated@h").out
    varied = cli("reproduce", ref, "env.kwargs.note=https://a:Planted02x@other").ref
    assert store.get(varied).params["env.kwargs.note"] == "https://a:***@other"


def test_a_new_value_in_the_environment_does_not_resume_the_old_run(cli, store, monkeypatch):
    arguments = (*TRAIN, "+env.kwargs.note=${oc.env:FIRST}")
    monkeypatch.setenv("FIRST", "/data/one")
    with monkeypatch.context() as trap:
        trap.setenv("WALK_TRAP", "SIGTERM")
        assert cli(*arguments).status == 143
    monkeypatch.setenv("FIRST", "/data/two")
    assert "Resuming" not in cli(*arguments).err
    monkeypatch.setenv("FIRST", "/data/one")
    assert "Resuming" in cli(*arguments).err


def test_a_policy_file_looks_its_secret_up_again(vault, monkeypatch):
    network = ("policy=module", "policy._target_=vault:network", "+policy.other=${oc.env:SECOND}")
    monkeypatch.setenv("FOURTH", "Planted11x")
    run = evosearch.train(*TINY, *network, "+policy.secret=${oc.env:FOURTH}", "budget.steps=30")
    run.save("policy.safetensors")
    assert leaks(Path.cwd()) == []
    assert evosearch.load_policy("policy.safetensors").act([0.0, 1.0]) == run.policy.act([0.0, 1.0])
    monkeypatch.delenv("FOURTH")
    with pytest.raises(UserError, match=r"policy\.secret .* FOURTH"):
        evosearch.load_policy("policy.safetensors")
