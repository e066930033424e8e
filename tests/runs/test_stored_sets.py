"""Stored runs and searches whose sets of episodes have envs of their own."""

import sys
from pathlib import Path

import pytest
from small_runs import SMALL

import evosearch
from evosearch.config.compose import Recipe, compose
from evosearch.errors import UserError
from evosearch.provenance.identity import identity_of
from evosearch.sweeps.plan import make_plan

FILES = {
    "shop.py": """
import gymnasium, numpy as np

class Shop(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, file, token=None):
        self.price = float(open(file).read())

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.price, True, False, {}
""",
    "shaping.py": """
import gymnasium

def bonus(env, weight):
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward + weight)
""",
    "spring.txt": "11",
    "summer.txt": "22",
    "autumn.txt": "33",
}
SHOP = ("env.factory=shop:Shop", *(f"{key}={value}" for key, value in SMALL.items()))
HELD_OUT = ("+env.kwargs.file=spring.txt", "+test.kwargs.file=autumn.txt")
SHAPED = "train.wrappers=[{_target_: shaping:bonus, weight: 0.5}]"


@pytest.fixture(autouse=True)
def project(folder):
    for name, content in FILES.items():
        Path(name).write_text(content)
    yield
    for name in ("shop", "shaping"):
        sys.modules.pop(name, None)


def test_a_run_keeps_all_its_envs_and_evaluate_plays_the_test_env(cli):
    ref = cli(*SHOP, *HELD_OUT, SHAPED, "+train.kwargs.token=made-up-word").ref
    assert cli("export", ref, "out").status == 0
    assert Path("out/data/autumn.txt").read_text() == "33"
    assert Path("out/source/shaping.py").read_text() == FILES["shaping.py"]
    stored = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not any(b"made-up-word" in content for content in stored)
    assert "train.kwargs.token holds a secret" in cli("reproduce", ref).err
    assert cli("reproduce", ref, "+train.kwargs.token=made-up-word").status == 0

    assert "mean return 22" in cli("evaluate", ref, "env.kwargs.file=summer.txt").out
    Path("spring.txt").unlink()
    said = cli("evaluate", ref).out
    assert ("mean return 33" in said, "not the one" in said) == (True, False)
    Path("autumn.txt").write_text("44")
    assert "the data file autumn.txt changed" in cli("evaluate", ref).out


@pytest.mark.parametrize("name", ["autumn.txt", "shaping.py"])
def test_what_only_one_set_uses_is_part_of_the_identity(name):
    settings = compose(*SHOP, *HELD_OUT, SHAPED)
    before = identity_of(settings, "gymnasium", None)
    Path(name).write_text(FILES[name] + "0")
    assert identity_of(settings, "gymnasium", None) != before


def test_compare_ranks_the_runs_that_share_a_test_env(cli):
    held_out = cli(*SHOP, *HELD_OUT, SHAPED).ref
    same = cli(*SHOP, "+env.kwargs.file=autumn.txt").ref
    other = cli(*SHOP, "+env.kwargs.file=spring.txt").ref
    said = " ".join(cli("compare", held_out, same, other).out.split())
    assert "#2 minus #1, test return" in said
    assert "#1 and #2 are validation returns on different envs" in said
    assert "#1 and #3 are scores on different tasks" in said
    assert "test.kwargs.file differs" in said


def test_a_search_tunes_a_shaping_weight_and_scores_without_it():
    space = {"train.wrappers.0.weight": "interval(100,200)"}
    study = evosearch.search(*SHOP, *HELD_OUT, SHAPED, space=space, trials=5, final_repeats=5)
    weights = [trial.params["train.wrappers.0.weight"] for trial in study.trials]
    assert (min(weights), max(weights) >= 100) == (0.5, True)
    assert {trial.score for trial in study.trials} == {11}
    result = study.winner.result
    assert result.test_return == 33
    trained = result.repeats[0].curve[0].train_mean
    assert trained == pytest.approx(11 + study.params["train.wrappers.0.weight"])


def test_the_data_that_a_search_chooses_among_is_part_of_its_identity(store):
    def name(sweep):
        return make_plan(store, Recipe(("search=hybrid", *SHOP, HELD_OUT[0])), [sweep]).name

    before = name("+train.kwargs.file=spring.txt,summer.txt")
    Path("summer.txt").write_text("23")
    assert name("+train.kwargs.file=spring.txt,summer.txt") != before
    with pytest.raises(UserError, match=r"validation\.kwargs\.file cannot be searched"):
        name("+validation.kwargs.file=spring.txt,summer.txt")
    with pytest.raises(UserError, match=r"train\.wrappers"):
        name("train.wrappers.0.weight=1,2")


def test_a_new_env_drops_what_the_sets_added_to_the_old_one():
    stored = compose(*SHOP, *HELD_OUT, SHAPED)
    assert Recipe(("env=cartpole",), stored=stored).settings().set_keys == []
    assert Recipe(("env.id=Acrobot-v1",), stored=stored).settings().set_keys == ["train.wrappers"]


def test_a_preset_can_hold_the_options_of_a_set():
    Path("mine/env").mkdir(parents=True)
    preset = "env: {id: Pendulum-v1}\ntrain: {kwargs: {g: 2}, wrappers: [{_target_: a:b}]}"
    Path("mine/env/light.yaml").write_text(f"# @package _global_\n{preset}")
    for stored in (None, compose("+test.kwargs.gravity=-5")):
        settings = Recipe(("env=light",), folders=("mine",), stored=stored).settings()
        assert settings.set_keys == ["train.kwargs", "train.wrappers"]
    with pytest.raises(UserError, match=r"takes a plus: \+test\.kwargs\.g="):
        compose("test.kwargs.g=1")
