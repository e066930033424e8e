"""One study for several envs, and one that tunes for a metric."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import optuna
import pytest
from tiny_studies import SMALL_ENDING, TINY

import evosearch
from evosearch.config.compose import Recipe
from evosearch.errors import UserError
from evosearch.reporting import summary
from evosearch.reporting.report import write_report
from evosearch.reporting.verdict import judge, result_of
from evosearch.runs import refs
from evosearch.sweeps.marks import mark_runs
from evosearch.sweeps.plan import make_plan
from evosearch.sweeps.search import run_search
from evosearch.tuning.scheduler import Scheduler

DIALS = """\
from tiny_studies import Dial


class Scaled(Dial):
    def __init__(self, unit=1):
        super().__init__()
        self.unit = unit

    def step(self, action):
        seen, reward, *ended, _ = super().step(action)
        return seen, self.unit * reward, *ended, {"miss": -reward, "never": float("nan")}
"""
PRESET = "# @package _global_\nenv: {{name: {}, factory: 'dials:Scaled', kwargs: {{unit: {}}}}}\n"
SHARED = "search=custom", *TINY[1:], *SMALL_ENDING, "switchover=0", "budget.steps=100"
BOTH = "search.envs=[small,large]"
WALKERS = "search.envs=[bipedal_walker,bipedal_walker_hardcore]"
RATE = ["nes.learning_rate=tag(log,interval(0.001,1))"]


@pytest.fixture(autouse=True)
def presets(search):
    Path("dials.py").write_text(DIALS)
    Path("conf/env").mkdir(parents=True)
    Path("conf/env/small.yaml").write_text(PRESET.format("small", 1))
    Path("conf/env/large.yaml").write_text(PRESET.format("large", 1000))
    Path("conf/env/own_decay.yaml").write_text(PRESET.format("own_decay", 1) + "l2_decay: 0.5\n")
    Path("conf/env/fussy.yaml").write_text(PRESET.format("small", 2))
    yield
    sys.modules.pop("dials", None)


def recipe(*overrides, **values):
    return Recipe((*SHARED, *overrides), values, (str(Path("conf").resolve()),))


def test_one_winner_is_tested_on_each_env_and_the_study_outlives_its_journal(store, capsys):
    given = BOTH, "nes.learning_rate=0.001", "search.save=conf/experiment/won.yaml"
    sampler = {"search.sampler": optuna.samplers.RandomSampler(seed=0)}
    first = run_search(recipe(*given, "search.trials=2", **sampler), RATE)
    shutil.rmtree(store.files / "studies")
    study = run_search(recipe(*given, "search.trials=4", **sampler), RATE)
    assert study.run.run_id == first.run.run_id
    assert len(store.find(role="trial")) == 8

    raw = np.array([[t.envs[env].score for env in ("small", "large")] for t in study.trials])
    expected = ((raw - raw.min(axis=0)) / np.ptp(raw, axis=0)).mean(axis=1)
    assert [trial.score for trial in study.trials] == pytest.approx(expected)

    selection = study.selections[-1]
    rate = selection.trial.params["nes.learning_rate"]
    assert rate > 0.001
    for env, part in selection.envs.items():
        winner, baseline = result_of(part.winner), result_of(part.baseline)
        assert winner.settings.env.name == baseline.settings.env.name == env
        assert winner.settings == baseline.settings.replace({"nes.learning_rate": rate})
        assert study.run.metrics[f"test/return/{env}"] == winner.test_return
    assert "test/return" not in study.run.metrics

    assert refs.runs_of(refs.find(study.name)) == [part.winner for part in selection.parts]
    loaded = evosearch.load_study(study.name)
    assert list(loaded.winners) == list(loaded.baselines) == ["small", "large"]
    assert loaded.to_dataframe()["score/large"].tolist() == raw[:, 1].tolist()
    assert loaded.to_optuna().best_value == pytest.approx(expected.max())

    summary.print_study(study)
    write_report(study, Path("report.html"))
    mark_runs(store, study)
    for shown in capsys.readouterr().out, Path("report.html").read_text():
        assert "beats the defaults on small, large" in shown
        assert "large: baseline (defaults)" in shown
    assert f"trial {selection.trial.number} on large (winner)" in [r.name for r in store.find()]

    reused = Recipe(("experiment=won", "env=acrobot"), folders=recipe().folders).settings()
    assert (reused.nes.learning_rate, reused.nes.starts) == (rate, "auto")
    assert (reused.env.id, reused.budget.steps, reused.seed) == ("Acrobot-v1", 20_000_000, 0)


def test_the_defaults_keep_each_envs_own_sizes(store):
    plan = make_plan(
        store,
        Recipe(("search=nes", "search.envs=[pendulum,Acrobot-v1]")),
        ["nes.population_size=range(8,65,8)"],
    )
    parts = [plan.scheduler.next_part([])]
    parts.append(plan.scheduler.next_part(parts))
    sizes = {plan.parts[part.env].trial_settings(part).nes.population_size for part in parts}
    assert len(sizes) == 2
    assert [trial.reference for trial in plan.scheduler.queue] == ["defaults"]  # no DE alone


@pytest.mark.parametrize(
    ("envs", "sweep", "expected"),
    [
        (BOTH, "l2_decay=interval(0,0.2)", 0.06),
        ("search.envs=[small,long]", "l2_decay=interval(0,0.2)", "auto"),
        (BOTH, "l2_decay=auto,0.01", "auto"),
        ("env=small", "l2_decay=auto,0.01", "auto"),
    ],
)
def test_an_auto_default_is_a_point_of_the_space_where_it_can_be(store, envs, sweep, expected):
    Path("conf/env/long.yaml").write_text(PRESET.format("long", 1) + "budget: {steps: 9000}\n")
    Path("conf/env/small.yaml").write_text(PRESET.format("small", 1) + "budget: {steps: 900}\n")
    Path("conf/env/large.yaml").write_text(PRESET.format("large", 9) + "budget: {steps: 900}\n")
    plan = make_plan(store, Recipe(("search=custom", envs), folders=recipe().folders), [sweep])
    assert plan.scheduler.queue[0].params["l2_decay"] == expected


def test_defaults_that_win_are_saved_with_their_auto():
    given = BOTH, "search.trials=1", "search.save=won.yaml"
    study = run_search(recipe(*given), ["l2_decay=interval(0,0.2)"])
    assert study.selections[-1].trial.params == {"l2_decay": 0.06}
    assert "\nl2_decay: auto\n" in Path("won.yaml").read_text()


@pytest.mark.parametrize(
    ("envs", "typed", "on_walker", "on_acrobot"),
    [
        (BOTH, (), [-1], []),
        (WALKERS, (), [-1], []),
        (WALKERS, ("train.wrappers=[]",), [], []),
    ],
)
def test_a_winner_leaves_a_presets_wrappers_to_the_presets(envs, typed, on_walker, on_acrobot):
    short = "env.max_episode_steps=2", "search.trials=1", "search.save=conf/experiment/won.yaml"
    run_search(recipe(envs, *typed, *short, "backend=gymnasium"), RATE)
    for env, floors in ("bipedal_walker", on_walker), ("acrobot", on_acrobot):
        reused = Recipe(("experiment=won", f"env={env}"), folders=recipe().folders).settings()
        assert [wrapper["min_reward"] for wrapper in reused.train.wrappers] == floors


def test_fewer_trials_still_finish_the_trial_that_a_kill_left_between_two_envs(store, monkeypatch):
    next_part = Scheduler.next_part

    def until_the_fourth(self, parts, affordable):
        if len(parts) == 3:
            raise KeyboardInterrupt
        return next_part(self, parts, affordable)

    monkeypatch.setattr(Scheduler, "next_part", until_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        run_search(recipe(BOTH, "search.trials=9"), RATE)
    monkeypatch.setattr(Scheduler, "next_part", next_part)
    study = run_search(recipe(BOTH, "search.trials=1"), RATE)
    assert [trial.state for trial in study.trials] == ["complete"] * 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("search.envs=[small]", "two envs or more"),
        ("search.envs=[small,larg]", "On larg, one of search.envs: Unknown option env=larg"),
        ("search.envs=[small,fussy]", "two envs named small"),
        ("search.envs=[small,own_decay]", "small and own_decay cannot share l2_decay"),
        ("search.envs=[small,cartpole] +train.kwargs.unit=2", "On cartpole, one of search.envs"),
        (f"{BOTH} env=small", "so env cannot"),
        (f"{BOTH} search.objective=pareto", "cannot pool"),
        (f"{BOTH} search.save=conf/env/small.yaml", "exists, and no search wrote it"),
        ("env=small search.objective=miss", "add 'env.metrics=[miss]'"),
        ("env=small search.objective=retrun", "Did you mean return?"),
    ],
)
def test_what_cannot_work_is_refused_before_any_run(store, overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        run_search(recipe(*overrides.split()), ["l2_decay=0,0.1"])
    assert not store.find()


def test_a_search_can_tune_for_a_metric_and_still_reports_the_return():
    """Here the metric is the opposite of the return, so the worst learner must lead."""
    given = "env=small", "env.metrics=[miss]", "search.objective=miss", "search.trials=3"
    study = run_search(recipe(*given), RATE)
    returns = [trial.run.metrics["validation/return"] for trial in study.trials]
    assert returns == sorted(returns)
    assert [-trial.score for trial in study.trials] == pytest.approx(returns)
    assert re.search(r"test miss 0\.\d+ .*, test return -0\.\d+ ", judge(study).headline)
    assert judge(study).scores.header[2:5] == ["test miss", "95% interval", "test return"]
    assert study.run.metrics["test/miss"] == pytest.approx(-study.run.metrics["test/return"])


def test_a_trial_with_no_finite_value_of_the_metric_fails():
    given = "env=small", "env.metrics=[never]", "search.objective=never", "search.trials=1"
    with pytest.raises(UserError, match="No validation episode ended with a finite never"):
        run_search(recipe(*given), RATE)
