"""What the terminal says about runs and studies."""

import shlex
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
from made_up_records import (
    make_result,
    make_run,
    make_selection,
    make_study,
    make_trials,
    make_wide_study,
)
from scipy import stats

from evosearch.reporting.listing import print_trials
from evosearch.reporting.report import write_report
from evosearch.reporting.summary import print_run, print_study
from evosearch.reporting.verdict import describe_score, judge
from evosearch.tracking.artifacts import write_result

WINNER = [281.0, 275.5, 290.25, 268.0, 284.0]


@pytest.fixture
def trials(tmp_path):
    return make_trials(tmp_path, 9)


def commands_in(output):
    return [shlex.split(line) for line in output.partition("Next:\n")[2].splitlines()]


def test_the_verdict_gives_scipys_intervals(tmp_path, trials):
    baseline = [250.0, 251.0, 262.0, 231.0, 255.0]
    selection = make_selection(tmp_path, trials[0], WINNER, baseline)
    verdict = judge(make_study(tmp_path, trials, [selection]))

    low, high = stats.ttest_1samp(WINNER, 0).confidence_interval()
    assert f"{np.mean(WINNER):.1f} (95% interval {low:.1f} to {high:.1f}" in verdict.headline
    low, high = stats.ttest_rel(WINNER, baseline).confidence_interval()
    assert f"{low:+.2f} to {high:+.2f}" in verdict.findings[0]
    tuning_and_test = [row[1:3] for row in verdict.scores.rows]
    assert tuning_and_test == [["108.0", "279.8"], ["100.0", "249.8"]]
    assert "Provisional" not in verdict.headline


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        ([score - 20 - i for i, score in enumerate(WINNER)], "The winner beats the defaults."),
        ([score + 20 + i for i, score in enumerate(WINNER)], "keep the defaults"),
        ([290.0, 260.0, 280.0, 275.0, 270.0], "It could be zero"),
        (WINNER, "the same on every seed"),
        (None, "The defaults won"),
    ],
)
def test_the_verdict_says_what_the_difference_means(tmp_path, trials, baseline, words):
    selection = make_selection(tmp_path, trials[0], WINNER, baseline)
    assert words in judge(make_study(tmp_path, trials, [selection])).findings[0]


def findings(root, trials, winner, baseline=None):
    selection = make_selection(root, trials[0], winner, baseline)
    return " ".join(judge(make_study(root, trials, [selection])).findings)


def test_the_verdict_counts_the_seeds_that_reached_the_threshold(tmp_path, trials):
    winner, baseline = [475.0, 500, 474.9, 490, 20], [480.0, 9, 9, 9, 9]
    told = findings(tmp_path, trials, winner, baseline)
    assert "env.threshold (475): 3 of 5 for the winner, 1 of 5 for the defaults." in told
    assert "env.threshold (475): 3 of 5." in findings(tmp_path, trials, winner)


@pytest.mark.parametrize(("gain", "is_advised"), [(-50, True), (20, True), (170, False)])
def test_a_larger_budget_is_advised_if_the_curves_clearly_outgrew_the_gain(
    tmp_path, trials, gain, is_advised
):
    # The curves rise by 174 ± 6 from the last validation of their first half.
    told = findings(tmp_path, trials, WINNER, [score - gain for score in WINNER])
    assert ("A larger budget.steps" in told) == ("rose by 173.8" in told) == is_advised


def test_a_noisy_plateau_is_seldom_taken_for_a_rise(tmp_path, trials):
    random, result, advised = np.random.default_rng(0), make_result(WINNER), 0
    selection = make_selection(tmp_path, trials[0], WINNER)
    study = make_study(tmp_path, trials, [selection])

    def level(repeat):
        curve = [replace(p, validation_return=random.normal(280, 20)) for p in repeat.curve]
        return replace(repeat, curve=tuple(curve))

    for _ in range(20):
        flat = replace(result, repeats=tuple(map(level, result.repeats)))
        write_result(flat, selection.winner.folder())
        advised += "A larger budget" in " ".join(judge(study).findings)
    assert advised <= 2


def test_the_verdict_says_why_the_top_score_did_not_win(tmp_path, trials):
    told = " ".join(judge(make_wide_study(tmp_path)).findings)
    assert "Trial 0 had the top score, 300.0, but one score is partly luck" in told
    assert "expected to score 260.0, and that trial's 230.0" in told
    assert "top score" not in findings(tmp_path, trials, WINNER)
    old = make_study(tmp_path, trials, [make_selection(tmp_path, trials[2], WINNER)])
    assert "but the finalists' scores" in " ".join(judge(old).findings)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ("running", "still running, unless its process died: 9 of 40 trials finished"),
        ("killed", "stopped after 9 of 40 trials. Its command resumes it"),
        ("failed", "failed after 9 of 40 trials: no room"),
    ],
)
def test_an_unfinished_study_says_so_and_explains_its_trials(
    tmp_path, trials, capsys, state, words
):
    run = make_run(tmp_path, role="study", state=state, tags={"evosearch.reason": "no room"})
    killed = replace(trials[0], number=9, state="killed", score=None)
    study = make_study(tmp_path, [*trials, killed], run=run)
    print_trials(study)
    told = capsys.readouterr().out
    assert words in told
    assert "A killed trial was interrupted" in told
    assert "A pruned trial was stopped early" in told
    write_report(replace(study, trials=(killed,)), tmp_path / "report.html")
    assert '<p class="status">This study' in (tmp_path / "report.html").read_text()


def run_scoring(root, scores, role):
    """Its validation returns are finite, as a stored run's always are."""
    result = make_result(WINNER)
    repeats = (
        replace(repeat, test_return=score, not_finite={"test": 0 if np.isfinite(score) else 100})
        for repeat, score in zip(result.repeats, scores, strict=True)
    )
    return make_run(root, replace(result, repeats=tuple(repeats)), role=role)


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ([np.nan, 1, 2, 3, -np.inf], "2.000 (95% interval -0.4841 to 4.484, over the 3 of 5"),
        ([np.inf, -np.inf, 1, np.nan, np.nan], "1.000 (the 1 of 5 training seeds with a finite"),
        ([-np.inf] * 5, "no training seed had a finite one"),
    ],
)
def test_returns_that_are_not_finite_are_told_and_break_nothing(
    tmp_path, trials, capsys, scores, words
):
    winner, baseline = (
        run_scoring(tmp_path, scores, "winner"),
        run_scoring(tmp_path, WINNER, "baseline"),
    )
    selection = replace(
        make_selection(tmp_path, trials[0], WINNER), winner=winner, baseline=baseline
    )
    trials[1].run.metrics["episodes/not_finite"] = 3.0
    study = make_study(tmp_path, trials, [selection])
    print_study(study)
    print_trials(study)
    write_report(study, tmp_path / "report.html")
    for told in (capsys.readouterr().out, unescape((tmp_path / "report.html").read_text())):
        assert words in told
        assert f"{100 * np.sum(~np.isfinite(scores))} of the winner's episodes had a NaN" in told
        assert "In 1 trial, 3 episodes had a return that was not finite." in told
        assert "one training seed" not in told


def test_huge_returns_still_get_an_interval():
    assert "95% interval" in describe_score([1e200, -3e200, 2e200])


def test_a_failed_baseline_is_reported_with_its_reason(tmp_path, trials):
    failed = make_run(tmp_path, state="failed", tags={"evosearch.reason": "too wide"})
    selection = replace(make_selection(tmp_path, trials[0], WINNER), baseline=failed)
    verdict = judge(make_study(tmp_path, trials, [selection]))
    assert "the defaults failed: too wide" in verdict.findings[0]
    assert len(verdict.scores.rows) == 1


def test_a_running_study_has_only_a_provisional_best(tmp_path, trials):
    verdict = judge(make_study(tmp_path, trials))
    assert verdict.headline == "Provisional best: trial 8, tuning score 108.0."
    assert verdict.scores is None


def test_an_extended_study_keeps_its_earlier_winner(tmp_path, trials):
    earlier = make_selection(tmp_path, trials[1], [200.0] * 5, WINNER)
    newer = make_selection(tmp_path, trials[0], WINNER, WINNER)
    verdict = judge(make_study(tmp_path, trials, [earlier, newer], provisional=True))
    assert verdict.headline.startswith("Provisional. Winner: trial 8")
    assert f"trial 7: test return 200.0, REF {earlier.winner.run_id}" in verdict.findings[-1]


def test_next_commands_survive_a_shell_and_a_narrow_terminal(tmp_path, trials, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("EVOSEARCH_PROGRAM", "my scripts/run")
    name = "it's [bold]$HOME[/bold] :smile: " + "long " * 30
    selection = make_selection(tmp_path, trials[0], WINNER)
    print_study(make_study(tmp_path, trials, [selection], name=name))
    commands = commands_in(capsys.readouterr().out)
    assert ["my scripts/run", "report", name] in commands
    assert ["my scripts/run", "reproduce", selection.winner.run_id] in commands


def test_a_run_ends_with_its_score_and_ref(tmp_path, capsys):
    result = replace(make_result([-0.8125]), reproducible=False)
    record = make_run(tmp_path)
    print_run(record, result)
    output = capsys.readouterr().out
    assert "Test return -0.8125 (one training seed, so no interval)" in output
    assert "Not exactly reproducible" in output
    assert f"REF {record.run_id}\n" in output
    assert ["evosearch", "evaluate", record.run_id] in commands_in(output)
