"""A strategy in a file of the user's."""

import inspect
import re
import sys
from contextlib import closing

import numpy as np
import pytest
from small_runs import TRAIN

import evosearch
from evosearch.config.compose import Recipe
from evosearch.config.files import experiment_yaml
from evosearch.errors import UserError
from evosearch.provenance import versions
from evosearch.strategies import de, nes
from evosearch.strategies.catalogue import unused_keys
from evosearch.sweeps.plan import make_plan
from evosearch.tracking.store import Store
from evosearch.training import experiment
from evosearch.training.batching import RequestBatcher

MINE = """\
import numpy as np
from pydantic import Field

from evosearch import Strategy


class Climber(Strategy):
    class Settings(Strategy.Settings):
        sigma: float
        tries: int = Field(6, ge=2)
        target: str = "a name that our own settings use too"

    def __init__(self, settings, start, rng):
        self.settings, self.best = settings, start

    def ask(self, rng):
        noise = rng.standard_normal((self.settings.tries, self.best.size))
        self.members = self.best + self.settings.sigma * noise
        return self.members

    def tell(self, scores, progress):
        self.best = self.members[scores.argmax()].astype(self.best.dtype)

    def favourites(self, count):
        return self.best[None]


class InPlace(Climber):
    def tell(self, scores, progress):
        self.best[:] = self.members[scores.argmax()]
        scores *= 0


class Listing(Climber):
    def groups(self, members):
        return [0] * members


class Transposed(Climber):
    def ask(self, rng):
        return super().ask(rng).T


class LateFault(Climber):
    def tell(self, scores, progress):
        self.best = self.best[:-1] if progress > 0.8 else self.best


class Vector(Climber):
    def favourites(self, count):
        return self.best


class Unseeded(Climber):
    def ask(self, rng):
        return super().ask(np.random.default_rng())


class Clash(Climber):
    class Settings(Climber.Settings):
        momentum: float = 0.5


class Needy(Climber):
    class Settings(Climber.Settings):
        heat: float


class Mute(Strategy):
    def ask(self, rng): ...


class Bare(Climber):
    def __init__(self, start): ...


class Stranger: ...
"""
CLIMBER = "nes._target_=mine:Climber"


@pytest.fixture(autouse=True)
def mine(folder):
    (folder / "mine.py").write_text(MINE)
    yield folder / "mine.py"
    for name in "mine", "copied":
        sys.modules.pop(name, None)


def settings_of(*overrides, folders=()):
    return Recipe((*TRAIN, *overrides), folders=folders).settings()


def train(*overrides):
    return experiment.run(settings_of(*overrides), test=False)


@pytest.mark.parametrize(("module", "phase"), [(de, "de"), (nes, "nes")])
@pytest.mark.parametrize("env", [(), ("env.factory=null", "env.id=CartPole-v1")])
def test_a_copy_of_a_built_in_strategy_trains_the_same_weights(folder, module, phase, env):
    (folder / "copied.py").write_text(inspect.getsource(module))
    shared = *env, "switchover=0.5", "env.max_episode_steps=20", "budget.generations=8"
    shared += "nes.starts=1", "validation.keep=last", "de.sigma=0.1", "nes.sigma=0.1"
    copy = train(*shared, f"{phase}._target_=copied:{phase.upper()}")
    assert copy.policy.sha256 == train(*shared).policy.sha256
    assert copy.policy.sha256 != train(*shared, f"{phase}._target_=mine:Climber").policy.sha256


@pytest.mark.parametrize("plus", ["", "+"])
def test_its_keys_and_their_defaults_are_part_of_the_config(plus):
    flat = settings_of(plus + CLIMBER, f"{plus}nes.target=x").flat()
    assert (flat["nes._target_"], flat["nes.tries"], flat["nes.target"]) == ("mine:Climber", 6, "x")


def test_only_the_keys_that_it_declares_have_an_effect():
    unused = unused_keys(settings_of(CLIMBER, "switchover=0"))
    assert {"nes.learning_rate", "nes.population_size", "l2_decay"} <= unused
    assert not {"nes.sigma", "nes.tries", "nes.episodes", "nes._target_"} & unused


def test_changing_its_arrays_in_place_spoils_neither_the_saved_policy_nor_the_curve():
    shared = "switchover=0", "train.action_scale=1", "train.bias_scale=1", "nes.sigma=0.1"
    tidy, in_place = train(*shared, CLIMBER), train(*shared, "nes._target_=mine:InPlace")
    assert tidy.repeats[0].curve[-1].validation_return < tidy.validation_return
    assert in_place.policy.sha256 == tidy.policy.sha256
    assert in_place.repeats[0].curve == tidy.repeats[0].curve


def test_its_groups_may_be_a_list():
    assert train("nes._target_=mine:Listing").policy.sha256 == train(CLIMBER).policy.sha256


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("mine:Climbr", "nes._target_: cannot import 'mine:Climbr'"),
        ("mine:Stranger", "should be a subclass of evosearch.Strategy"),
        ("mine:Mute", "mine:Mute lacks favourites and tell"),
        ("mine:Bare", "would be given (settings, start, rng)"),
        ("mine:Clash", "`momentum` a default, which clashes with evosearch's own nes.momentum"),
        ("mine:Needy", "nes.heat is missing"),
        ("mine:Climber nes.trie=3", "Unknown key nes.trie. Did you mean nes.tries?"),
        ("mine:Climber nes.tries=1", "nes.tries=1: should be greater than or equal to 2"),
        ("mine:Transposed", "mine:Transposed.ask returned shape (65, 6)"),
        ("mine:Vector", "mine:Vector.favourites returned shape (65,)"),
        ("mine:Unseeded", "different weights for the same seed"),
        ("null nes.name=snse", "no built-in strategy. Did you mean snes?"),
    ],
)
def test_mistakes_are_refused_before_any_run_exists(cli, folder, overrides, message):
    ran = cli(*TRAIN, "policy.hidden=[16]", *f"nes._target_={overrides}".split())
    assert ran.status != 0
    assert message in ran.err
    assert len(ran.err.splitlines()) <= 2
    assert not list(folder.glob("ml*"))


def test_it_resumes_from_a_checkpoint_with_no_code_for_that(folder):
    settings = settings_of(CLIMBER, "nes.sigma=0.1")
    interrupted = experiment.Experiment(settings, checkpoints=folder)
    driver, work = interrupted.open_driver(), interrupted.training(0)
    with closing(RequestBatcher(driver)) as batcher:
        batcher.add(0, work)
        for _ in range(20):
            assert not batcher.step()
    work.close()
    assert (folder / "repeat-0").stat().st_size
    resumed = experiment.run(settings, test=False, checkpoints=folder)
    assert resumed.policy.sha256 == experiment.run(settings, test=False).policy.sha256


def test_a_wrong_shape_that_comes_late_never_reaches_a_back_end():
    with pytest.raises(UserError, match=r"mine:LateFault.\w+ returned shape"):
        train("nes._target_=mine:LateFault")


@pytest.mark.parametrize(
    ("name", "test"),
    [
        ("Unseeded", "test_the_generators_alone_decide_the_result"),
        ("Climber", "test_finds_the_top_of_a_bowl"),  # Its sigma never shrinks.
    ],
)
def test_the_contract_tests_can_fail(name, test):
    suite = evosearch.StrategyContract()
    suite.overrides = [f"de._target_=mine:{name}"]
    with pytest.raises(AssertionError):
        getattr(suite, test)()


def test_a_stored_run_needs_its_source_only_to_train_again(cli, store, mine):
    ref = cli(*TRAIN, CLIMBER, "nes.tries=4").ref
    assert (store.get(ref).folder() / "source/mine.py").read_text() == MINE
    mine.unlink()
    del sys.modules["mine"]
    assert cli("evaluate", ref, "seed=1").status == 0
    assert "--trust-source" in cli("reproduce", ref).err
    assert "bit for bit" in cli("reproduce", ref, "workers=1", "--trust-source").out


def test_its_settings_can_be_searched_and_its_source_names_the_study(folder, mine):
    def plan(*overrides, sweeps=("nes.tries=range(2,9)",)):
        sys.modules.pop("mine", None)
        recipe = Recipe(("search=custom", *TRAIN, "switchover=0", *overrides))
        return make_plan(Store(folder, create=False), recipe, sweeps)

    def names():
        return plan(CLIMBER).name, plan(sweeps=["nes._target_=null,'mine:Climber'"]).name

    assert plan(CLIMBER).scheduler.next_trial([]).params == {"nes.tries": 6}
    with pytest.raises(UserError, match=re.escape("Cannot search nes.tries=range(1,9)")):
        plan(CLIMBER, sweeps=["nes.tries=range(1,9)"])
    before = names()
    assert names() == before
    mine.write_text(MINE.replace("argmax", "argmin"))
    assert not set(names()) & set(before)


def test_it_is_no_part_of_the_task():
    own, usual = (versions.task_alone(settings_of(*each)) for each in ([CLIMBER], []))
    assert own == usual


def test_a_winners_file_needs_no_file_of_the_strategys_name(folder):
    settings = experiment.sized(settings_of(CLIMBER, "nes.name=climber", "nes.tries=3"))
    (folder / "experiment").mkdir()
    (folder / "experiment/won.yaml").write_text(experiment_yaml(settings))
    assert Recipe(("experiment=won",), folders=(str(folder),)).settings() == settings
    assert Recipe(("experiment=won", "nes=snes"), folders=(str(folder),)).settings().nes.own == {}


def test_it_maximizes_a_function_too():
    best = evosearch.maximize(
        lambda x: -abs(x - 3).sum(), [0, 0], nes={"_target_": "mine:Climber"}, switchover=0
    )
    assert best.x == pytest.approx(np.full(2, 3), abs=0.1)
