"""Comparisons give SciPy's intervals, and say what they cannot tell."""

import pytest
from made_up_records import make_result, make_run
from scipy import stats

from evosearch.errors import UserError
from evosearch.reporting.compare import compare, difference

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


def test_single_trainings_on_different_tasks_are_not_ranked(compared):
    output = compared(make_result([1.0]), make_result([500.0], changes={"env.kwargs.x": 1}))
    assert "may be luck" in output
    assert "different tasks" in output
    assert "better" not in output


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
