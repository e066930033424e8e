"""What the terminal says about runs and studies."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
from made_up_records import make_result, make_run, make_selection, make_study, make_trials
from scipy import stats

from evosearch.reporting.summary import print_grid, print_run, print_study
from evosearch.reporting.verdict import judge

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


def test_a_grid_ranks_on_validation_and_names_failures(tmp_path, capsys):
    def child(validation, test):
        return make_run(tmp_path, metrics={"validation/return": validation, "test/return": test})

    failed = make_run(tmp_path, state="failed", tags={"evosearch.reason": "boom\nTraceback"})
    children = [failed, child(1.0, 9.0), child(2.0, 3.0)]
    print_grid(make_run(tmp_path, role="grid"), children)
    output = capsys.readouterr().out
    places = [output.index(record.run_id[:8]) for record in children]
    assert places == sorted(places, reverse=True)
    assert "2 of 3 runs complete" in output
    assert "failed: boom\n\n" in output
