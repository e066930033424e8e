"""Tables, JSON and CSV keep values intact and users' text inert."""

import csv
import io
import json
import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_records import (
    make_result,
    make_run,
    make_selection,
    make_study,
    make_trials,
    make_wide_study,
)

from evosearch.reporting import search_figures, text
from evosearch.reporting.listing import print_runs, print_trials, runs_table, trials_table
from evosearch.reporting.tables import write_csv, write_tables
from evosearch.results.records import TrialRecord


def read_csv(content):
    return list(csv.DictReader(io.StringIO(content, newline="")))


def through_csv(value):
    file = io.StringIO(newline="")
    write_csv(["cell", "next"], [{"cell": value, "next": 1}], file)
    [row] = read_csv(file.getvalue())
    return row["cell"]


@given(st.text(" \t\r\n=+-@'\",a1é"))
def test_no_text_becomes_a_formula(value):
    cell = through_csv(value)
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert cell in (value, f"'{value}")


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_pass_through_csv_exactly(value):
    assert float(through_csv(value)) == value


@given(st.floats(-1e12, 1e12, allow_subnormal=False))
def test_a_score_keeps_four_digits_at_any_scale(value):
    assert float(text.score(value).replace(",", "")) == pytest.approx(value, rel=5.1e-4, abs=0)


@pytest.mark.parametrize(
    ("steps", "shown"), [(12, "12"), (999_400, "999k"), (999_600, "1M"), (1_250_000, "1.25M")]
)
def test_counts_round_up_to_the_next_unit(steps, shown):
    assert text.count(steps) == shown


def test_json_has_null_for_what_is_not_a_number(tmp_path, capsys):
    metrics = {"test/return": math.nan, "validation/return": -math.inf, "env_steps": 5.0}
    print_runs([make_run(tmp_path, metrics=metrics)], "json")
    [row] = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (row["test/return"], row["validation/return"], row["env_steps"]) == (None, None, 5)


def test_an_empty_store_still_gives_valid_output(capsys):
    print_runs([], "json")
    assert json.loads(capsys.readouterr().out) == []
    print_runs([], "csv")
    assert capsys.readouterr().out.startswith("run_id,")


def test_a_table_shows_names_whole_and_as_text(tmp_path, capsys):
    name = "[red]x[/oops] :smile: " + "y" * 200
    print_runs([make_run(tmp_path, name=name, env="\x1b[2Jenv")], "table")
    output = capsys.readouterr().out
    assert name in output
    assert "\x1b" not in output


def test_every_format_ranks_the_same_trials(tmp_path, capsys):
    trials = make_trials(tmp_path, 9)
    study = make_study(tmp_path, trials, [make_selection(tmp_path, trials[1], [1.0] * 5)])
    outputs = {}
    for form in ("json", "csv", "table"):
        print_trials(study, form)
        outputs[form] = capsys.readouterr().out
    as_json, as_csv = json.loads(outputs["json"]), read_csv(outputs["csv"])
    in_table = [int(line.split()[0]) for line in outputs["table"].splitlines()[1:10]]

    ranked = [8, 7, 5, 4, 2, 1, 0, 6, 3]
    assert [row["number"] for row in as_json] == [int(r["number"]) for r in as_csv] == ranked
    assert in_table == ranked
    assert [row["number"] for row in as_json if row["winner"]] == [7]
    assert float(as_csv[0]["l2_decay"]) == as_json[0]["params"]["l2_decay"]
    assert as_csv[ranked.index(5)]["de.mutation_factor"] == ""


def test_a_running_study_is_listed_as_provisional(tmp_path, capsys):
    trials = make_trials(tmp_path, 3)
    running = replace(trials[0], number=3, state="running", score=None)
    print_trials(make_study(tmp_path, [*trials, running]), "table")
    assert "provisional best" in capsys.readouterr().out.splitlines()[1]


def column(table, title):
    return [row[table.header.index(title)] for row in table.rows]


def test_a_key_left_at_its_default_shows_it_unless_it_had_no_effect(tmp_path):
    defaults, other = make_trials(tmp_path, 2)[::-1]
    chosen = {"policy": "linear", "nes.sigma": 0.05, "switchover": 0.5}
    trials = [defaults, replace(other, params=chosen), replace(other, params={"switchover": 1.0})]
    study = make_study(tmp_path, trials)
    space = {"policy": "mlp,linear", "switchover": "interval(0,1)"}
    table = trials_table(replace(study, search=study.search.replace({"space": space})), trials)
    assert column(table, "policy") == ["mlp", "linear", "mlp"]
    assert column(table, "nes.sigma") == [str(study.settings.nes.sigma), "0.05", ""]


def test_every_format_has_the_expected_score_and_the_share(tmp_path, capsys):
    study = make_wide_study(tmp_path)
    print_trials(study, "json")
    as_json = json.loads(capsys.readouterr().out)
    print_trials(study, "csv")
    as_csv, table = read_csv(capsys.readouterr().out), trials_table(study, study.trials)
    for name in ("expected", "share"):
        values = [getattr(trial, name) for trial in study.trials]
        assert [row[name] for row in as_json] == [float(row[name]) for row in as_csv] == values
        assert list(map(float, column(table, name))) == values
    old = make_study(tmp_path, make_trials(tmp_path, 3))
    assert not {"expected", "share"} & set(trials_table(old, old.trials).header)


def test_listing_does_not_wait_for_the_effects(tmp_path):
    print_trials(replace(make_wide_study(tmp_path), effects=pytest.fail))


def test_a_trial_that_never_reached_the_threshold_is_not_the_fastest(tmp_path, capsys):
    def trial(number, score, steps, on_front):
        run = make_run(tmp_path, metrics={"env_steps": 2000.0, "repeats": 2.0})
        return TrialRecord(number, "complete", {}, score, None, run, steps, on_front)

    # CartPole's threshold is 475. One of the last trial's two trainings got there.
    trials = [trial(0, 500, 1100, True), trial(1, 9, 1000, True), trial(2, 480, 1200, False)]
    study = make_study(tmp_path, [*trials, trial(3, 300, 900, False)])
    study = replace(study, search=study.search.replace({"objective": "pareto"}))
    print_trials(study, "json")
    rows = json.loads(capsys.readouterr().out)
    assert [(row["number"], row["steps_to_threshold"], row["on_front"]) for row in rows] == [
        (0, 1100, True), (2, 1200, False), (3, 900, False), (1, None, False),
    ]  # fmt: skip
    print_trials(study)
    assert "never" in capsys.readouterr().out.splitlines()[4]
    lines = search_figures.pareto_front(study).axes[0].lines
    assert {steps for line in lines for steps in line.get_xdata()} == {900, 1100, 1200}


def test_exported_tables_hold_every_score_and_generation(tmp_path):
    result = make_result([-3.5, 7.25])
    write_tables(result, tmp_path)
    scores = read_csv((tmp_path / "scores.csv").read_text())
    assert [(float(row["test_return"]), row["saved"]) for row in scores] == [
        (-3.5, "False"),
        (7.25, "True"),
    ]
    curves = read_csv((tmp_path / "curves.csv").read_text())
    points = [point for repeat in result.repeats for point in repeat.curve]
    assert [float(row["train_mean"]) for row in curves] == [point.train_mean for point in points]
    assert [row["validation_return"] == "" for row in curves[:2]] == [True, False]


def test_runs_whose_scores_are_close_are_told_apart(tmp_path):
    scores = (100.001, 100.002, 10_000.05, 10_000.4)
    runs = [make_run(tmp_path, metrics={"test/return": score}) for score in scores]
    shown = [row[5] for row in runs_table(runs).rows]
    assert shown == ["100.001", "100.002", "10,000.05", "10,000.4"]
