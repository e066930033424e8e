import json
import os
from pathlib import Path

import pytest
from hydra.types import RunMode
from tiny_studies import SMALL_ENDING, TINY

from evosearch.cli.main import main
from evosearch.config.compose import Recipe
from evosearch.config.hydra_internals import Loader
from evosearch.config.overrides import lines_of, parse
from evosearch.config.sweeper import sweeper_overrides
from evosearch.core.tags import Tag
from evosearch.runs.studies import read_study

HABITS = """\
import json
import os

from hydra.experimental.callback import Callback
from tiny_studies import Dial


class Needy(Dial):
    def __init__(self, **ignored):
        assert os.environ["HABIT"] == "set"
        super().__init__()


class Log(Callback):
    def __init__(self):
        self.events = []

    def on_job_start(self, config, **kwargs):
        self.events.append(["start", config.nes.sigma])

    def on_job_end(self, config, job_return, **kwargs):
        self.events.append([job_return.status.name, job_return.return_value])

    def on_multirun_end(self, config, **kwargs):
        with open("events.json", "w") as file:
            json.dump(self.events, file)
"""
EXPERIMENT = """\
env:
  factory: habits:Needy
  kwargs:
    folder: ${hydra:runtime.cwd}
    began: ${now:%f}
    number: ${hydra:job.num}
    follower: ${nes.sigma}
hydra:
  job:
    env_set: {HABIT: set}
  callbacks:
    log: {_target_: habits.Log}
"""
STOCK = """\
defaults:
  - /experiment/habits@_global_
  - override /hydra/sweeper: optuna
  - override /hydra/sweeper/sampler: random
hydra:
  sweeper:
    sampler: {seed: 5}
    direction: maximize
    study_name: stock
    storage: null
    n_trials: 40
    n_jobs: 1
    params:
      nes.sigma: interval(0.05, 0.5)
      nes: choice(nes, snes)
      switchover: 0
"""


@pytest.fixture
def files(search):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/habits.yaml").write_text(EXPERIMENT)
    Path("conf/experiment/stock.yaml").write_text(STOCK)
    Path("habits.py").write_text(HABITS)


def with_experiment(name):
    return ["-m", "--config-dir=conf", f"experiment={name}", *TINY[1:]]


def test_resolvers_variables_and_callbacks_apply_to_a_grid(files, store):
    assert main([*with_experiment("habits"), "nes.sigma=0.2,0.3"]) == 0
    runs = store.find(role="run")
    kwargs = {
        key: [run.params[f"env.kwargs.{key}"] for run in runs]
        for key in ("folder", "began", "number", "follower")
    }
    assert kwargs["folder"] == [str(Path.cwd())] * 2
    assert len(set(kwargs["began"])) == 1
    assert (kwargs["number"], kwargs["follower"]) == (["0", "1"], ["0.2", "0.3"])
    events = json.loads(Path("events.json").read_text())
    assert [value for event, value in events if event == "start"] == [0.2, 0.3]
    returned = [value for event, value in events if event == "COMPLETED"]
    assert returned == pytest.approx([run.metrics["validation/return"] for run in runs])
    assert "HABIT" not in os.environ


def test_the_optuna_sweepers_block_runs_as_a_search(files, store):
    small = ("hydra.sweeper.n_trials=3", "repeats=1", *SMALL_ENDING)
    assert main([*with_experiment("stock"), *small]) == 0
    study = read_study(store, "stock")
    assert (study.search.sampler, study.settings.seed, len(study.trials)) == ("random", 5, 3)
    assert study.search.space == {"nes.sigma": "interval(0.05,0.5)", "nes": "'nes','snes'"}
    assert "hydra.sweeper.n_trials=3" in study.run.tags[Tag.COMMAND]
    runs = store.find(parent=study.run.run_id)
    assert {run.params["switchover"] for run in runs} == {"0.0"}
    assert len({run.params["env.kwargs.began"] for run in runs}) == 1
    assert all(run.params["env.kwargs.follower"] == run.params["nes.sigma"] for run in runs)
    events = [event for event, _ in json.loads(Path("events.json").read_text())]
    assert events.count("start") == events.count("COMPLETED") == len(runs)


def translated(*lines):
    config = Loader().load_configuration("config", list(lines), RunMode.MULTIRUN)
    return lines_of(sweeper_overrides(config, parse(lines)))


def test_each_key_of_the_block_has_its_equivalent():
    block = (
        "hydra/sweeper=optuna",
        "hydra/sweeper/sampler=cmaes",
        "hydra.sweeper.n_jobs=-1",
        "hydra.sweeper.storage=sqlite:///a.db",
        "+hydra.sweeper.params.de.episodes='range(1,5)'",
        "+hydra.sweeper.params.nes.episodes='range(1,6,2)'",
        "+hydra.sweeper.params.seed='1,2'",
    )
    assert set(translated(*block, "seed=3")) == {
        "search.sampler=cmaes",
        "workers=auto",
        "search.storage='sqlite:///a.db'",
        "de.episodes=range(1,6,1)",  # that sweeper draws the stop too
        "nes.episodes=range(1,6,2)",
    }
    assert translated("+hydra.sweeper.params.seed='range(0,3)'") == ["seed=range(0,3)"]


def test_the_time_is_the_same_for_every_option_of_a_group():
    recipe = Recipe(("+env.kwargs.began=${now:%f}",))
    assert recipe.settings({"de": "shade"}).env.kwargs == recipe.settings().env.kwargs


def test_a_key_that_cannot_be_resolved_can_be_overridden(files):
    Path("conf/experiment/x.yaml").write_text(
        "env: {id: '${oc.env:NOT_SET}'}\nseed: ${hydra:job.num}"
    )
    recipe = Recipe(("experiment=x", "seed=3", "env=acrobot"), folders=("conf",))
    assert recipe.settings().seed == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hydra.sweeper.direction=minimize", "hydra.sweeper.direction=minimize has no equivalent"),
        ("hydra.sweeper.max_failure_rate=0.5", "hydra.sweeper.max_failure_rate has no equivalent"),
        ("+hydra.sweeper.custom_search_space=a.b", "custom_search_space has no equivalent"),
        ("+hydra.sweeper.sampler.n_startup_trials=5", "sampler.n_startup_trials has no equivalent"),
        ("hydra/sweeper/sampler=motpe", "hydra/sweeper/sampler=motpe"),
        ("seed=int(interval(0,9))", "The seed cannot be searched"),
        ("nes.sigma=0.1,0.2 +hydra.job.env_set.A=${nes.sigma}", "env_set.A differs"),
        ("seed=1,2 +hydra.job.env_set.A=${hydra:job.num}", "env_set.A differs"),
    ],
)
def test_what_has_no_equivalent_is_refused_by_name(cli, arguments, message):
    ran = cli("-m", "hydra/sweeper=optuna", *TINY, *arguments.split())
    assert ran.status == 2
    assert message in ran.err
    assert "search=custom" not in ran.err
    assert not Path("mlflow.db").exists()
