"""Scores for scripts: `evaluate --json` and `evosearch.evaluate`."""

import json

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from small_runs import SMALL, TRAIN, WALK, run_cli

import evosearch
from evosearch.core.intervals import episode_interval


def test_json_and_python_give_the_same_scores_whatever_the_env_prints(store, folder, capfd):
    ref = run_cli(capfd, *TRAIN).ref
    noisy = WALK.replace("self.bonus = bonus", "self.bonus = bonus; print('a'); os.write(1, b'b')")
    (folder / "walk.py").write_text(noisy)
    printed = json.loads(run_cli(capfd, "evaluate", ref[:8], "--json", "--episodes", 9).out)
    assert printed == {"run_id": ref} | evosearch.evaluate(ref, episodes=9).to_dict()
    assert (len(printed["returns"]), len(printed["env_changes"])) == (9, 1)
    expected = (
        np.mean(printed["returns"]),
        *stats.ttest_1samp(printed["returns"], 0).confidence_interval(),
    )
    assert (printed["mean"], printed["low"], printed["high"]) == pytest.approx(expected)

    richer = evosearch.evaluate(ref, episodes=9, env={"kwargs": {"bonus": 2}})
    assert richer.returns == pytest.approx(np.add(printed["returns"], 2))
    capfd.readouterr()
    assert json.loads(run_cli(capfd, "evaluate", ref, "--json", "--episodes", 1).out)["low"] is None


def test_a_run_that_was_never_stored_can_be_evaluated(folder):
    quick = SMALL | {"env.max_episode_steps": 5}
    run = evosearch.train(env=lambda: gymnasium.make("Pendulum-v1"), **quick)
    first, again, other = (
        evosearch.evaluate(run, **given) for given in ({}, {"seed": 0}, {"seed": 1})
    )
    assert first == again != other
    assert first.mean != first.test_return == run.test_return
    assert [path.name for path in folder.iterdir()] == ["walk.py"]
    for bad, message in [({"episodes": 0}, "at least 1"), ({"nes": {"sigma": 1}}, "no effect")]:
        with pytest.raises(evosearch.UserError, match=message):
            evosearch.evaluate(run, **bad)


@given(st.lists(st.booleans(), min_size=2, max_size=50))
def test_a_success_rate_has_wilsons_interval(successes):
    interval = episode_interval([*successes, np.nan])
    expected = stats.binomtest(sum(successes), len(successes)).proportion_ci(method="wilson")
    assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-12)
