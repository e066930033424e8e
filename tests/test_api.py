import io

import gymnasium
import numpy as np
import optuna
import pandas
import pytest
from made_up_records import make_study, make_trials
from optuna.storages.journal import JournalFileBackend
from small_runs import SMALL, TRAIN
from stored_results import log_run, make_result

import evosearch
from evosearch.runs import refs
from evosearch.tracking.store import Store

QUICK = SMALL | {"backend": "gymnasium", "env.max_episode_steps": 20}


def test_every_export_exists():
    assert all(getattr(evosearch, name).__name__ == name for name in evosearch.__all__)


def test_train_stores_nothing_unless_asked_and_gives_a_ready_policy(folder):
    run = evosearch.train(env="CartPole-v1", seed=1, **QUICK)
    assert run.ref is None
    assert [path.name for path in folder.iterdir()] == ["walk.py"]
    assert 1 <= run.test_return <= 20
    env = gymnasium.make("CartPole-v1")
    assert env.action_space.contains(run.policy.act(env.reset(seed=0)[0]))


def test_all_ways_to_give_a_setting_agree(folder):
    def make(level):
        assert level == {1: (2, 3)}
        return gymnasium.make("CartPole-v1")

    runs = [
        evosearch.train("nes.sigma=0.3", "de=shade", env="cartpole", **QUICK),
        evosearch.train(env="CartPole-v1", nes={"sigma": 0.3}, de={"name": "shade"}, **QUICK),
        evosearch.train(
            env=make, de="shade", **{"nes.sigma": 0.3, "env.kwargs.level": {1: (2, 3)}}, **QUICK
        ),
    ]
    assert len({run.result.policy.sha256 for run in runs}) == 1
    assert [run.config["env.name"] for run in runs] == ["cartpole", "CartPole-v1", "make"]


def test_a_class_is_a_policy(folder):
    from torch import nn

    class Net(nn.Linear):
        def __init__(self, observations, actions, hidden):
            assert hidden == 64
            super().__init__(2, 1)

    run = evosearch.train(*TRAIN, policy={"_target_": Net, "hidden": 64})
    assert run.result.policy.weights.size == 3
    assert run.policy.act(np.zeros(2)).shape == (1,)
    with pytest.raises(evosearch.UserError, match="not a finished Net"):
        evosearch.train(*TRAIN, policy=Net(None, None, 64))


def test_misusing_a_run_gives_short_errors(folder):
    run = evosearch.train(*TRAIN, store=None)
    with pytest.raises(evosearch.UserError, match="store=True"):
        evosearch.load_policy(run.ref)
    with pytest.raises(evosearch.UserError, match=r"should end in \.safetensors"):
        run.save("weights.pt")
    with pytest.raises(evosearch.UserError, match="one observation"):
        run.policy.act(np.zeros((3, 2)))


def test_a_policy_loads_from_every_kind_of_ref(store):
    run = evosearch.train(*TRAIN, store=True)
    run.save("weights.safetensors")
    observation = np.array([0.3, -0.2], np.float32)
    for ref in (run, run.ref[:8], "weights.safetensors"):
        assert evosearch.load_policy(ref).act(observation) == run.policy.act(observation)
    warm = [evosearch.train(*TRAIN, init=origin, seed=1) for origin in (run, "weights.safetensors")]
    cold = evosearch.train(*TRAIN, seed=1)
    assert warm[0].result.policy.sha256 == warm[1].result.policy.sha256 != cold.result.policy.sha256


def test_train_can_use_a_store_elsewhere(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = evosearch.train(env="cartpole", store=store.folder, **QUICK)
    assert Store(store.folder).get(run.ref).metrics["test/return"] == run.test_return
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ((), {"sead": 1}, "Did you mean seed?"),
        ((), {"nes": {"sigm": 1}}, "Did you mean nes.sigma?"),
        ((), {"env": "cartpol"}, "Did you mean cartpole?"),
        ((), {"env": gymnasium.Env()}, "each worker needs its own"),
        (("CartPole-v1",), {}, "env=..."),
        (("seed=1,2",), {}, "one run takes one value"),
        (("search=hybrid",), {}, "evosearch.search"),
    ],
)
def test_bad_arguments(arguments, settings, message):
    with pytest.raises(evosearch.UserError) as error:
        evosearch.train(*arguments, **settings)
    assert message in str(error.value)


def test_search_needs_its_env_named():
    with pytest.raises(evosearch.UserError, match="Name the env"):
        evosearch.search(gymnasium.Env)


def test_search_gives_a_tested_winner_and_loads_again(store, cli):
    study = evosearch.search(
        "l2_decay=0,0.1", *TRAIN, trials=4, space={"nes.sigma": "interval(0.05, 0.5)"},
        name="walk",
    )  # fmt: skip
    assert set(study.record.search.space) == {"nes.sigma", "l2_decay"}
    assert (study.name, len(study.trials)) == ("walk", 4)
    assert study.winner.test_return == refs.resolve_in(store, "walk").metrics["test/return"]
    assert {key: study.winner.config[key] for key in study.params} == study.params

    loaded = evosearch.load_study("walk")
    assert (loaded.params, loaded.winner.ref) == (study.params, study.winner.ref)
    assert evosearch.load_study(study.winner.ref[:8]).trials == study.trials
    listed = pandas.read_csv(io.StringIO(cli("list", "walk", "--csv").out))
    frame = loaded.to_dataframe()
    assert list(frame) == list(listed)
    pandas.testing.assert_frame_equal(
        *(t[["number", "score", "nes.sigma"]] for t in (frame, listed))
    )

    (journal,) = store.files.glob("studies/*/journal.log")
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(journal)))
    own, copy = optuna.load_study(study_name="walk", storage=storage), loaded.to_optuna()
    for field in ("number", "state", "values", "params", "distributions"):
        assert [getattr(t, field) for t in copy.trials] == [getattr(t, field) for t in own.trials]


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_optunas_plots_work_on_a_study_with_no_winner_and_a_lost_trial(tmp_path):
    from matplotlib import pyplot
    from optuna.visualization import matplotlib as plots

    trials = [trial for trial in make_trials(tmp_path, 12) if trial.number != 4]
    study = evosearch.Study.read(make_study(tmp_path, trials))
    with pytest.raises(evosearch.UserError, match="no winner yet"):
        _ = study.winner
    copy = study.to_optuna()
    assert (copy.best_trial.number, copy.trials[4].state.name) == (11, "FAIL")
    assert copy.trials[0].user_attrs["outside"] == {"de.mutation_factor": [0.5, 1.0], "l2_decay": 0}
    for name in ("optimization_history", "slice", "parallel_coordinate", "param_importances"):
        assert np.ravel(getattr(plots, f"plot_{name}")(copy))[0].has_data()
    pyplot.close("all")


def test_only_a_study_loads_as_one(store):
    with pytest.raises(evosearch.UserError, match="is a run, not a study"):
        evosearch.load_study(log_run(store, make_result()))
