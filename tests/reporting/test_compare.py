"""Comparisons give SciPy's intervals, and say what they cannot tell."""

import json
import math

import pytest
from made_up_records import make_result, make_run
from scipy import stats

from evosearch.core.intervals import difference
from evosearch.errors import UserError
from evosearch.reporting.compare import compare

FIRST = [210.0, 250.0, 230.0, 270.0]
SECOND = [221.0, 262.0, 239.0, 283.0]


@pytest.fixture
def compared(tmp_path, capsys):
    def output(*results, name="a run"):
        compare([make_run(tmp_path, r, name=name) for r in results], tmp_path / "curves.svg")
        return capsys.readouterr().out

    return output


def test_shared_seeds_are_paired_whatever_their_order():
    longer = {9: 0.0, **dict(reversed(list(enumerate(SECOND))))}
    gap = difference(longer, dict(enumerate(FIRST)))
    expected = stats.ttest_rel(SECOND, FIRST).confidence_interval()
    assert (gap.interval.low, gap.interval.high) == pytest.approx(expected)


def test_other_seeds_get_welchs_interval():
    gap = difference(dict(enumerate(SECOND[:3], start=10)), dict(enumerate(FIRST)))
    expected = stats.ttest_ind(SECOND[:3], FIRST, equal_var=False).confidence_interval()
    assert (gap.interval.low, gap.interval.high) == pytest.approx(expected)


def test_a_comparison_shows_differences_costs_and_curves(compared, tmp_path):
    name = r"$\oops$ <b>"
    changed = make_result(SECOND, changes={"nes.sigma": 0.123456789})
    output = compared(make_result(FIRST), changed, name=name)
    settings = output.split("\n\n")[1].splitlines()[1:]
    assert [line.split()[::2] for line in settings] == [["nes.sigma", "0.123456789"]]
    assert "40k" in output
    assert "#2 minus #1, test return: +11.25" in output
    assert "#2 is better" in output
    assert r"#2 $\oops$ &lt;b&gt;" in (tmp_path / "curves.svg").read_text()


def test_the_same_scores_on_other_seeds_prove_nothing(compared):
    assert "could be zero" in compared(make_result(FIRST), make_result(SECOND, first_seed=10))


def test_single_trainings_are_not_ranked(compared):
    output = compared(make_result([1.0]), make_result([500.0]))
    assert "may be luck" in output
    assert "better" not in output


@pytest.mark.parametrize(
    "changes",
    [
        {"env.id": "Acrobot-v1"},
        {"env.kwargs.x": None},
        {"env.wrappers": [{"_target_": "gymnasium.wrappers:ClipReward"}]},
        {"env.max_episode_steps": 50},
    ],
    ids=str,
)
def test_runs_on_different_tasks_are_not_ranked(compared, changes):
    output = compared(make_result(FIRST), make_result(SECOND, changes=changes))
    assert f"different tasks, so they are not ranked: {next(iter(changes))} differs" in output
    assert "minus" not in output
    assert "better" not in output


def test_labels_and_repeated_defaults_make_no_other_task(compared):
    same = {"env.name": "pole", "env.threshold": 1.0, "env.max_episode_steps": 500}
    output = compared(make_result(FIRST), make_result(SECOND, changes=same))
    assert "#2 is better" in output
    assert "different tasks" not in output


def test_each_task_has_its_own_ranking_measure_and_panel(compared, tmp_path):
    other = {"env.id": "Acrobot-v1", "env.name": "acrobot"}
    output = compared(
        make_result(FIRST),
        make_result(FIRST, changes=other),
        make_result(SECOND),
        make_result(SECOND, changes=other, tested=False),
    )
    gaps = [line.partition(":")[0] for line in output.splitlines() if "minus" in line]
    assert gaps == ["#3 minus #1, test return", "#4 minus #2, validation return"]
    figure = (tmp_path / "curves.svg").read_text()
    assert figure.count('id="axes_') == 2
    assert "Task 2: acrobot" in figure


def test_an_env_whose_data_changed_is_another_task(tmp_path, capsys):
    runs = [make_run(tmp_path, make_result(scores)) for scores in (FIRST, SECOND, SECOND)]
    for run, digest in zip(runs, "aba", strict=True):
        record = {"env_alone": {"the data file prices.csv": digest}}
        (run.folder() / "versions.json").write_text(json.dumps(record))
    compare(runs, tmp_path / "curves.svg")
    output = capsys.readouterr().out
    assert "not ranked: the data file prices.csv changed" in output
    assert "#3 minus #1" in output
    assert "#2 minus" not in output


def test_close_scores_are_told_apart_and_those_not_finite_are_left_out(compared):
    output = compared(make_result([100.001, 100.001]), make_result([100.002, math.nan]))
    assert [line.split()[2] for line in output.splitlines()[1:3]] == ["100.001", "100.002"]
    assert "Too few seeds had a finite return" in output


def test_test_and_validation_scores_are_never_mixed(compared):
    output = compared(make_result(FIRST), make_result(SECOND, tested=False))
    assert "No test return for #2" in output
    assert "validation return: +11.25" in output


def test_what_cannot_be_compared_is_refused_before_any_output(tmp_path, capsys):
    run = make_run(tmp_path, make_result(FIRST))
    with pytest.raises(UserError, match="is a failed run"):
        compare([run, make_run(tmp_path, state="failed")], tmp_path / "curves.svg")
    with pytest.raises(UserError, match="must end in"):
        compare([run, run], tmp_path / "curves.txt")
    with pytest.raises(UserError, match="at least two"):
        compare([run], tmp_path / "curves.svg")
    assert capsys.readouterr().out == ""
