"""An env is its code, its data, its package and its behaviour."""

import importlib
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from evosearch.config.compose import compose
from evosearch.core.stamps import require_unchanged
from evosearch.envs.description import describe
from evosearch.errors import MachineError, UserError
from evosearch.provenance import data, identity, trace
from evosearch.provenance.behaviour import behaviour
from evosearch.provenance.identity import env_identity
from evosearch.provenance.trace import BEHAVIOUR
from evosearch.training import experiment

TINY = "budget.generations=2", "de.population_size=6", "nes.population_size=6", "test.episodes=2"


def put(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def names(settings):
    return {key.split()[-1] for key in env_identity(settings) if key != BEHAVIOUR}


@pytest.fixture
def no_probe(monkeypatch):
    monkeypatch.setattr(trace, "probe", lambda _: pytest.fail("It needs no probe."))


@pytest.mark.usefixtures("no_probe")
def test_built_in_and_self_contained_envs_cost_no_probe(stall):
    assert env_identity(compose("env=cartpole")) == env_identity(compose("env=lunar_lander")) == {}
    assert env_identity(stall()) == {}
    lake = env_identity(compose("env.id=FrozenLake-v1"))
    assert lake == {"the package gymnasium": gymnasium.__version__}


def test_data_is_found_however_and_whenever_it_is_read(stall, monkeypatch):
    found = dict.fromkeys(
        (
            *("at_import.txt", "in_init.csv", "by_c.bin", "from_kwargs.bin", "by_variable.bin"),
            *("maps/north.map", "maps/deep/south.map", "day1.txt", "day2.txt", "day30.txt"),
            *("rare/storm.txt", "oak.tree", "q1_sales.dat", "q2_sales.dat", "late_x.txt"),
        ),
        "1",
    ) | {"stall_plugin.py": "RATE = 1", "stall_rare.py": "RATE = 2"}
    others = "results.csv", "notes.txt", "rare/readme.txt", "steps.txt", "rarely.txt", "stop"
    put(found | dict.fromkeys((*others, "runs/old.txt", "elm.tree", "mlruns/x/y.txt"), "1"))
    put({".env": "A=b", "t.txt": "made-up"})
    with closing(sqlite3.connect("rates.db")) as database:
        database.execute("create table rates (rate)")
    monkeypatch.setenv("STALL_FILE", "by_variable.bin")
    settings = stall(
        top="""
            import ctypes, glob, importlib, os, sqlite3
            from pathlib import Path
            FIRST = Path(__file__).with_name("_".join(["at", "import.txt"])).read_text()
            RARELY, TREES = "rarely.txt", ["oak"]
            fopen = ctypes.CDLL(None).fopen
        """,
        init="""
            np.loadtxt("_".join(["in", "init.csv"]))
            self.source = "_".join(["by", "c.bin"])
            for name in self.source, kwargs["table"], os.environ["STALL_FILE"]:
                fopen(name.encode(), b"r")
            os.listdir("".join(["ma", "ps"])), glob.glob("q" + "?_sales.dat")
            sqlite3.connect(".".join(["rates", "db"])).execute("select * from rates")
            importlib.import_module("_".join(["stall", "plugin"]))
            open(".env").read(), open(kwargs["token_file"]).read()
            os.makedirs("runs", exist_ok=True)
            Path("runs", f"{os.getpid()}.txt").write_text("started")
        """,
        step="""
            pay = float(open("".join(["day", "1", ".txt"])).read())
            with open("steps.txt", "a") as log:
                log.write("a step")
            if self.day == 90:
                open("_".join(["late", "x.txt"])).read()
            if self.day > 100 and os.path.exists("stop"):
                (Path("rare") / "storm.txt").read_text(), open(f"{TREES[0]}.tree")
                importlib.import_module("stall_rare")
                open(RARELY, "a")
        """,
        days=100,
        overrides=["+env.kwargs.table=from_kwargs.bin", "+env.kwargs.token_file=t.txt"],
    )
    before = env_identity(settings)
    assert names(settings) == {*found, "rates.db"}
    assert trace.traced(settings, afresh=False).credentials == [".env", "t.txt"]
    put(dict.fromkeys((*others, ".env", "t.txt"), "2"))
    assert env_identity(settings) == before
    put({"rare/storm.txt": "2", "maps/east.map": "1"})
    assert sorted(trace.changes(before, env_identity(settings))) == [
        "the data file maps/east.map is new",
        "the data file rare/storm.txt changed",
    ]
    sys.modules.pop("stall_plugin")


def test_the_identity_moves_with_the_project_and_stops_a_queued_job(stall, tmp_path, monkeypatch):
    put({"prices.csv": "1,2"})
    settings = stall(
        init="self.p = np.loadtxt('prices.csv', delimiter=',')", step="pay = self.p[0]"
    )
    planned = identity.identity_of(settings, "gymnasium", None)
    assert BEHAVIOUR in planned
    monkeypatch.chdir(shutil.copytree(Path.cwd(), tmp_path / "node"))
    del sys.modules["stall"]
    identity.require_same(planned, settings, None)
    put({"prices.csv": "1,3"})
    with pytest.raises(MachineError, match=r"the data file prices\.csv changed after"):
        identity.require_same(planned, settings, None)


def test_behaviour_shows_what_no_file_does(stall, monkeypatch):
    settings = stall("import os", step="pay = os.environ['STALL_FEE']")
    monkeypatch.setenv("STALL_FEE", "1")
    before = env_identity(settings)
    monkeypatch.setenv("STALL_FEE", "1.01")
    assert trace.changes(before, env_identity(settings)) == [f"{BEHAVIOUR} changed"]


@pytest.mark.parametrize("pay", ["time.time_ns() % 997", "os.getpid() % 997"])
def test_an_env_that_is_not_reproducible_keeps_its_identity(stall, pay):
    assert env_identity(stall("import os, time", step=f"pay = {pay}")) == {}


def test_behaviour_ignores_the_last_bits_and_the_callers_generator():
    def digest(error, seed):
        noise = np.random.default_rng(seed)
        blur = lambda x: x * (1 + error * noise.uniform(-1, 1, np.shape(x)))  # noqa: E731
        env = gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), blur)
        return behaviour(gymnasium.wrappers.TransformObservation(env, blur, None), None)

    np.random.seed(5)
    assert {digest(2e-7, seed) for seed in range(20)} == {digest(0, 0)} != {digest(0.1, 0)}
    assert np.random.random() == np.random.RandomState(5).random_sample()


def test_an_upgrade_of_the_package_that_holds_the_env_shows(stall, folder, monkeypatch):
    stall()
    site = folder / ".venv/site-packages"
    metadata = site / "Stall_Envs-1.0.dist-info"
    put({metadata / "METADATA": "Name: Stall-Envs\nVersion: 1.0+cpu\n"})
    put({metadata / "top_level.txt": "stall_envs", site / "stall_envs/map.txt": "a"})
    (folder / "stall.py").rename(site / "stall_envs/__init__.py")
    monkeypatch.syspath_prepend(site)
    settings = compose("env.factory=stall_envs:Stall")
    versions = [env_identity(settings)["the package stall_envs"]]
    put({site / "stall_envs/map.txt": "b"})
    versions.append(env_identity(settings)["the package stall_envs"])
    put({metadata / "METADATA": "Name: Stall-Envs\nVersion: 2.0\n"})
    versions.append(env_identity(settings)["the package stall_envs"])
    assert [version.split()[0] for version in versions] == ["1.0", "1.0", "2.0"]
    assert len(set(versions)) == 3


TASK = """
import numpy as np
from gymnasium.spaces import Box, Discrete
from evosearch.dynamics.task import Task

PRICES = np.load("prices.npy")

def make():
    step = lambda state, action, draws, parameters: (PRICES[0], True)
    return Task(Box(0, 1, (1,)), Discrete(2), 1, 0, lambda s, d, p: None, lambda s, o: None, step)
"""


def test_a_process_that_holds_old_data_does_not_train_on_it(stall, folder):
    put({"stall_task.py": TASK})
    np.save("prices.npy", [1.0, 2.0])
    settings = compose("env.factory=stall_task:make")
    before = env_identity(settings)
    np.save("prices.npy", [1.0, 3.0])
    after = env_identity(settings)
    assert trace.changes(before, after)[0] == "the data file prices.npy changed"
    with pytest.raises(UserError, match=r"prices\.npy was edited after this process read it"):
        identity.watch_plain_run(settings, "compiled", folder / "checkpoints")
    importlib.reload(sys.modules["stall_task"])
    assert env_identity(settings) == after
    identity.watch_plain_run(settings, "compiled", folder / "checkpoints")


def test_data_edited_during_a_training_reaches_no_checkpoint_or_result(stall, folder):
    put({"prices.csv": "1,2"})
    init = """
        self.p = np.loadtxt("prices.csv", delimiter=",")
        self.action_space = gymnasium.spaces.Discrete(len(self.p))
    """
    settings = stall(init=init, step="pay = self.p[action]", overrides=TINY)
    env_identity(settings)
    identity.watch_env(settings, checkpoints := folder / "checkpoints")
    require_unchanged(checkpoints)
    assert describe(settings.env).action_space.n == 2
    put({"prices.csv": "1,2,3"})
    with pytest.raises(MachineError, match=r"prices\.csv was changed while in use"):
        experiment.run(settings, checkpoints=checkpoints)
    assert [path.name for path in checkpoints.iterdir()] == ["watched.json"]
    env_identity(settings)
    assert describe(settings.env).action_space.n == 3


def test_a_policys_files_count(stall):
    network = """
import numpy, torch
def make(observation_space, action_space):
    return torch.nn.Linear(4, int(numpy.loadtxt("width.txt")))
"""
    put({"stall_net.py": network, "width.txt": "2"})
    settings = compose("env=cartpole", "policy=module", "policy._target_=stall_net:make")
    assert names(settings) == {"width.txt"}


def test_large_data_is_read_once_and_many_files_are_one_folder(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("EVOSEARCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(data, "_SETTLING_SECONDS", -1)
    put({f"images/{i % 3}/{i}.raw": "x" for i in range(501)} | {"big.raw": "x" * 5_000_000})
    files = {path.as_posix(): path.absolute() for path in Path().rglob("*.raw")}
    big, images = data.digested(files)
    assert (images.label, images.size) == ("the data folder images/", 501)
    with monkeypatch.context() as patch:
        patch.setattr(data, "_sha256", None)
        assert data.digested(files) == [big, images]
    put({"images/0/0.raw": "yy"})
    assert data.digested(files)[1].sha256 != images.sha256


def test_a_name_from_the_environment_is_kept_as_its_lookup(stall, folder, monkeypatch):
    put({"made-up-secret/x.csv": "1"})
    monkeypatch.setenv("STALL_DATA", str(folder / "made-up-secret"))
    settings = stall(overrides=["+env.kwargs.file=${oc.env:STALL_DATA}/x.csv"])
    assert names(settings) == {"${oc.env:STALL_DATA}/x.csv"}
    assert not trace.traced(settings, afresh=False).copyable
