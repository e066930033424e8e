import json
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import pytest
from servers import free_port
from tiny_studies import SMALL_ENDING, TINY, Dial

from evosearch.cli.main import main
from evosearch.config.compose import Recipe
from evosearch.errors import UserError
from evosearch.execution import estimates, pool
from evosearch.execution.bookkeeper import Bookkeeper
from evosearch.reporting import report
from evosearch.runs import refs
from evosearch.runs.studies import read_study
from evosearch.sweeps import driver, publish
from evosearch.sweeps.plan import Plan, make_plan
from evosearch.tracking import artifacts
from evosearch.tracking.store import Store
from evosearch.training import experiment

WEIGHTS = "evosearch.weights_sha256"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """One whole search from the command line, on two workers."""
    folder = tmp_path_factory.mktemp("search")
    arguments = ["-m", "search=hybrid", *TINY, *SMALL_ENDING, "workers=2", "search.trials=30"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main([*arguments, "nes.sigma=tag(log,interval(0.001,1))"]) == 0
    store = Store(folder)
    (parent,) = store.find(role="study")
    return store, read_study(store, parent.study)


def test_references_run_first_and_each_trial_is_one_training_on_a_fresh_seed(finished):
    _, study = finished
    trials = sorted(study.trials, key=lambda trial: trial.number)
    assert [trial.number for trial in trials] == list(range(30))
    assert [trial.reference for trial in trials[:4]] == ["defaults", "DE alone", "NES alone", None]
    assert {(trial.state, trial.run.metrics["repeats"]) for trial in trials} == {("complete", 1)}
    assert len({trial.run.params["seed"] for trial in trials}) == 30
    assert all(t.run.params["budget.steps"] == str(round(400 * t.share)) for t in trials)
    assert all(("de.mutation_factor" in t.params) == (t.params["switchover"] > 0) for t in trials)
    assert {effect.key for effect in study.effects()} == study.search.space.keys()


def test_runs_split_over_workers_equal_the_same_settings_in_one_process(finished):
    _, study = finished
    for run in (study.trials[0].run, study.selections[0].winner):
        stored = artifacts.read_result(run.folder())
        again = experiment.run(stored.settings.replace({"workers": 1}), test=run.role == "winner")
        assert again.policy.sha256 == run.tags[WEIGHTS]
        assert again.test_returns == stored.test_returns
        assert again.validation_return == pytest.approx(run.metrics["objective"])


def test_the_winner_is_the_trial_of_which_most_is_expected_and_the_parent_shows_it(finished):
    _, study = finished
    (selection,) = study.selections
    assert selection.trial.expected == pytest.approx(max(t.expected for t in study.trials))
    assert selection.winner.params["budget.steps"] == "400"
    held_out = {selection.winner.params["seed"], selection.baseline.params["seed"]}
    assert len(held_out) == 1
    assert held_out.isdisjoint(trial.run.params["seed"] for trial in study.trials)
    assert study.run.metrics["test/return"] == selection.winner.metrics["test/return"]
    assert (study.run.state, study.provisional) == ("complete", False)
    assert shlex.split(study.run.tags["evosearch.command"])[:2] == ["-m", "search=hybrid"]


def test_the_report_the_model_and_a_working_experiment_file_are_attached(finished, tmp_path):
    _, study = finished
    winner = study.selections[0].winner
    assert study.name in (study.run.folder() / "report.html").read_text()
    assert list(winner.folder().rglob("MLmodel"))
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text((study.run.folder() / "winner.yaml").read_text())
    settings = Recipe(("experiment=mine",), folders=(str(tmp_path),)).settings()
    stored = artifacts.read_settings(winner.folder())
    assert (settings.de, settings.nes, settings.env) == (stored.de, stored.nes, stored.env)


def test_a_report_that_fails_is_only_a_warning(finished, monkeypatch, caplog):
    monkeypatch.setattr(report, "write_report", lambda *_, **__: 1 / 0)
    models = []
    monkeypatch.setattr(Store, "log_model", lambda _, run_id, policy: models.append(run_id))
    publish.publish(*finished)
    assert "report could not be stored" in caplog.text
    assert models == [finished[1].selections[-1].winner.run_id]


def test_optuna_dashboard_opens_the_study(finished):
    store, study = finished
    (journal,) = store.files.rglob("journal.log")
    port = free_port()
    program = Path(sys.executable).with_name("optuna-dashboard")
    command = [program, journal, "--host", "127.0.0.1", "--port", str(port), "--quiet"]
    with subprocess.Popen(command) as server:
        try:
            while (shown := _fetch(f"http://127.0.0.1:{port}/api/studies/0")) is None:
                assert server.poll() is None
                time.sleep(0.2)
        finally:
            server.terminate()
    assert shown["name"] == study.name
    assert len(shown["trials"]) == 30
    assert shown["best_trials"][0]["values"] == [study.trials[0].score]


def _fetch(url):
    try:
        with urlopen(url) as response:
            return json.load(response)
    except OSError as error:
        if isinstance(getattr(error, "reason", None), ConnectionRefusedError):
            return None
        raise


def test_extending_keeps_trials_and_winner_and_selects_again_on_new_seeds(search, store):
    name = "a 'name' <b>/../ü%"
    first = search("search.trials=4", **{"search.name": name})
    runs = store.find()
    assert search("search.trials=4", **{"search.name": name}) == first
    assert store.find() == runs

    second = search("search.trials=6", "search.storage=sqlite:///moved.db", **{"search.name": name})
    assert len(second.trials) == 6
    assert {repr(t.run) for t in first.trials} < {repr(t.run) for t in second.trials}
    old, new = second.selections
    assert (old.winner, old.baseline) == (first.selections[0].winner, first.selections[0].baseline)
    assert new.winner.params["seed"] != old.winner.params["seed"]
    assert refs.resolve_in(store, name) == refs.resolve_in(store, second.run.run_id) == new.winner
    assert len(store.find(role="study")) == 1

    with pytest.raises(UserError, match=r"nes.sigma: was 0\.\d+, now 0.77"):
        search("nes.sigma=0.77", **{"search.name": name})


def test_a_search_from_another_queues_its_winner_and_best_trials(finished):
    store, study = finished
    recipe = Recipe(("search=hybrid", *TINY, f"search.from={study.name}", "l2_decay=0"))
    queued = [wish.params for wish in make_plan(store, recipe).scheduler.queue]
    for trial in sorted(study.trials, key=lambda trial: -trial.expected)[:3]:
        unpinned = {key: value for key, value in trial.params.items() if key != "l2_decay"}
        assert unpinned in queued or trial.reference


def test_a_pareto_search_of_an_env_from_a_notebook(search):
    study = search(
        *("search.trials=6", "search.objective=pareto", "env.threshold=-0.4"),
        **{"env.factory": lambda: Dial()},
    )
    front = [trial for trial in study.trials if trial.on_front]
    assert list(study.trials[: len(front)]) == front
    assert min(t.steps_to_threshold for t in front) == min(
        t.steps_to_threshold for t in study.trials
    )
    assert study.selections


def test_a_running_study_reads_as_provisional(search, store, monkeypatch):
    seen, end = [], Bookkeeper.end

    def look(*arguments, **keywords):
        end(*arguments, **keywords)
        seen.append(read_study(store, "live"))

    monkeypatch.setattr(Bookkeeper, "end", look)
    search("search.trials=2", "search.name=live")
    assert [(len(s.trials), s.provisional, s.selections) for s in seen[:2]] == [
        (1, True, ()),
        (2, True, ()),
    ]


@pytest.mark.parametrize(("timeout", "trials", "seeds"), [(1800, 15, 5), (800, 12, 3)])
def test_a_time_limit_is_spent_on_trials(search, monkeypatch, capsys, timeout, trials, seeds):
    """On a made-up clock, where each repeat takes a minute for each full budget."""
    now, end, record = [0.0], Bookkeeper.end, estimates.TimeEstimate.record

    def end_after_its_time(self, active, state, *arguments, **keywords):
        now[0] += 60 * active.job.share * len(active.parts)
        end(self, active, state, *arguments, **keywords)

    monkeypatch.setattr(Bookkeeper, "end", end_after_its_time)
    monkeypatch.setattr(estimates.TimeEstimate, "record", lambda s, key, _: record(s, key, 60.0))
    study = search("search.trials=100", f"search.timeout={timeout}", clock=lambda: now[0])
    assert trials <= len(study.trials) < 100
    assert study.selections[0].winner.metrics["repeats"] >= seeds
    assert not study.provisional
    assert 0.6 * timeout < now[0] <= timeout
    assert "The same command goes on" in capsys.readouterr().err


@pytest.mark.parametrize(
    "start", ["nodriver://me:hunter2", "postgresql://me:12/hunter2", "postgresql://me:a@hunter2"]
)
def test_a_password_in_the_storage_url_is_never_shown(search, store, start):
    with pytest.raises(UserError, match=r"search\.storage") as refusal:
        search(f"search.storage={start}@127.0.0.1:{free_port()}/db")
    assert "hunter2" not in str(refusal.value)
    assert not store.find()


def test_trials_that_share_a_worker_as_on_a_gpu_equal_those_trained_alone(search, monkeypatch):
    same = "search.trials=6", "search.sampler=random", "repeats=3"
    alone = search(*same, "search.name=alone")
    loads, submit = [], pool.Pool.submit

    def submit_then_count(self, key, item):
        submit(self, key, item)
        loads.append(self.load)

    monkeypatch.setattr(pool.Pool, "submit", submit_then_count)
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    monkeypatch.setattr(Plan, "repeats_on_gpu", 18)
    shared = search(*same, "search.name=shared")
    assert max(loads) == 18
    assert [t.run.tags[WEIGHTS] for t in shared.trials] == [
        t.run.tags[WEIGHTS] for t in alone.trials
    ]
    assert shared.run.metrics == alone.run.metrics


def test_a_command_that_joins_while_the_report_is_written_leaves_the_study_complete(
    search, store, monkeypatch, capsys
):
    joined = []

    def join(*_):
        joined.append(threads.submit(search, "search.trials=1"))
        while "Joining the search" not in capsys.readouterr().err and not joined[0].done():
            time.sleep(0.05)

    monkeypatch.setattr(driver, "publish", join)
    with ThreadPoolExecutor(1) as threads:
        name = search("search.trials=1").name
    assert joined[0].result().run.state == read_study(store, name).run.state == "complete"
