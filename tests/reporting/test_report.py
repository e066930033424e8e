"""The HTML report and its figures."""

import base64
import io
import re
import sys
from dataclasses import replace
from html.parser import HTMLParser
from itertools import pairwise
from xml.etree import ElementTree

import made_up_records as made_up
import numpy as np
import pytest
from made_up_records import (
    make_effect,
    make_result,
    make_run,
    make_selection,
    make_study,
    make_trials,
    make_wide_study,
)
from PIL import Image

from evosearch.core.intervals import mean_interval
from evosearch.reporting import figures, plotting, search_figures
from evosearch.reporting.compare import compare
from evosearch.reporting.report import write_report, write_run_report
from evosearch.reporting.trials import settings_table
from evosearch.reporting.verdict import judge, result_of, span
from evosearch.results.records import TrialRecord

SCORES = [281.0, 275.5, 290.25, 268.0, 284.0]
AWKWARD = r"<script>alert('$\x$')</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source = path.read_text(encoding="utf-8")
        self.tags, self.links, self.pictures, self.text = [], [], {}, ""
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append(tag)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "figure":
            self.figure = attributes["id"]
        if tag == "img":
            self.pictures[self.figure] = base64.b64decode(attributes["src"].partition(",")[2])

    def handle_data(self, data):
        self.text += data

    def words_in(self, picture):
        return {words.strip() for words in ElementTree.XML(self.pictures[picture]).itertext()}


def report(study, folder, **options):
    write_report(study, folder / "report.html", **options)
    return Page(folder / "report.html")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """None of its thousand trials has artifacts, so the report cannot be reading any."""
    root = tmp_path_factory.mktemp("finished")
    best, *rest = make_trials(root, 1000)
    best = replace(best, params=best.params | {"policy.note": AWKWARD})
    selection = make_selection(root, best, SCORES, [score - 9 for score in reversed(SCORES)])
    study = make_study(root, [best, *rest], [selection], name=AWKWARD)
    search = study.search.replace({"storage": "postgresql://me:hunter2@127.0.0.1/db"})
    effects = [
        make_effect("l2_decay", [1e-4, 1e-2, 0.1], [1, 3, 2]),
        make_effect("policy.note", ["plain", AWKWARD], [1, 2], is_choice=True),
    ]
    study = replace(study, search=search, effects=lambda: effects)
    return study, report(study, root)


def test_the_report_has_the_verdict_every_trial_and_every_figure(finished):
    study, page = finished
    verdict = judge(study)
    assert all(sentence in page.text for sentence in (verdict.headline, *verdict.findings))
    assert all(trial.run.run_id[:8] in page.text for trial in study.trials)
    assert f"evosearch reproduce {study.selections[0].winner.run_id}" in page.text
    assert "123.4" in page.text
    assert set(page.pictures) == {
        "animation", "seeds", "history", "effect-l2_decay", "effect-policy.note", "curves", "gap",
    }  # fmt: skip
    assert {"switchover to NES", "winner", "baseline"} <= page.words_in("curves")
    assert {"l2_decay (log scale)", "0.001"} <= page.words_in("effect-l2_decay")
    assert Image.open(io.BytesIO(page.pictures["animation"])).n_frames > 1


def test_the_report_stands_alone_and_keeps_text_as_text(finished):
    _, page = finished
    assert all(link.startswith("data:") for link in page.links)
    assert not re.search(r"url\(|@import|hunter2", page.source)
    assert "script" not in page.tags
    assert AWKWARD in page.text
    assert "<script…/script>" in page.words_in("effect-policy.note")


def test_a_running_pareto_study_shows_its_front_and_its_leader(tmp_path):
    trials = [
        replace(trial, steps_to_threshold=1000.0 * trial.number, on_front=trial.state == "complete")
        for trial in make_trials(tmp_path, 5)
    ]
    trials = [replace(t, run=make_run(tmp_path, make_result([9.0], tested=False))) for t in trials]
    study = make_study(
        tmp_path, trials, settings=make_result([1], changes={"env.threshold": 0}).settings
    )
    page = report(replace(study, search=study.search.replace({"objective": "pareto"})), tmp_path)
    assert "Provisional best: trial 4" in page.text
    assert "front" in page.words_in("pareto")
    assert {"trial 4", "trial 0 (defaults)"} <= page.words_in("curves")
    assert not {"animation", "seeds"} & set(page.pictures)


@pytest.mark.parametrize("failures", [0, 3])
def test_a_study_without_scores_still_has_a_report(tmp_path, failures):
    run = make_run(tmp_path, state="failed", tags={"evosearch.reason": AWKWARD})
    trials = [TrialRecord(n, "failed", {"l2_decay": 0.1}, None, None, run) for n in range(failures)]
    page = report(make_study(tmp_path, trials), tmp_path)
    assert "No trial has completed." in page.text
    assert (f"3 trials failed: {AWKWARD}" in page.text) == bool(failures)
    assert not page.pictures


def test_own_code_runs_only_when_allowed_and_may_fail(tmp_path, monkeypatch, caplog):
    (tmp_path / "unrenderable.py").write_text("def make():\n    raise RuntimeError('no screen')\n")
    monkeypatch.syspath_prepend(tmp_path)
    trials = make_trials(tmp_path, 1)
    selection = make_selection(tmp_path, trials[0], SCORES)
    config = selection.winner.folder() / "config.yaml"
    own = re.sub(
        r"id: \S+\n  factory: null", "id: null\n  factory: unrenderable:make", config.read_text()
    )
    config.write_text(own)
    study = make_study(tmp_path, trials, [selection])

    write_run_report(selection.winner, tmp_path / "run.html")
    assert "Test return 279.8" in Page(tmp_path / "run.html").text
    report(study, tmp_path)
    assert "unrenderable" not in sys.modules
    assert "animation" not in report(study, tmp_path, run_own_code=True).pictures
    assert "no screen" in caplog.text


def test_curves_average_the_repeats_and_mark_the_switchover():
    mean, switchover, _ = figures.learning_curves({"a": make_result([90, 190])}).axes[0].lines[2:]
    steps, values = mean.get_data()
    np.testing.assert_allclose(values, 150 * steps / steps[-1])
    assert switchover.get_xdata()[0] == made_up.DE_GENERATIONS * made_up.STEPS_PER_GENERATION


def test_paper_figures_are_vector_files_with_embedded_fonts(tmp_path):
    figures.write_figures(make_result([5.0]), tmp_path)
    for name in ("learning_curve", "held_out_gap", "test_returns"):
        assert ElementTree.parse(tmp_path / f"{name}.svg").getroot().tag.endswith("svg")
        pdf = (tmp_path / f"{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf


def test_each_test_mark_is_at_the_step_of_the_policy_that_was_kept():
    result = make_result([90, 190, 40])
    early, last, start = result.repeats
    early = replace(early, validation_return=early.curve[3].validation_return)
    result = replace(result, repeats=(early, last, replace(start, validation_return=999)))
    (marks,) = (x for x in figures.held_out_gap(result).axes[0].lines if x.get_label() == "test")
    assert marks.get_xydata().tolist() == [[4000, 90], [10_000, 190], [0, 40]]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    root = tmp_path_factory.mktemp("wide")
    study = make_wide_study(root)
    return study, report(study, root)


def test_the_winners_table_has_its_key_from_outside_the_space(wide):
    study, _ = wide
    rows = settings_table(study, study.selections[0].trial).rows
    assert [row[0] for row in rows] == [*study.search.space, "policy.hidden"]
    assert rows[-1] == ["policy.hidden", "[64, 64]", "[16]", "not searched"]
    assert len(settings_table(study, study.trials[1]).rows) == len(study.search.space)


def test_the_report_explains_its_terms_and_labels_the_settings(wide):
    _, page = wide
    words = " ".join(page.text.split())
    for phrase in ("DE (differential evolution)", "natural evolution", "The switchover is the"):
        assert phrase in words
    assert "The trial's own REF is the training that gave its tuning score" in words
    assert re.search(
        r'>repeats</td><td data-title="winner"[^>]*>5<.*"default"[^>]*>1<', page.source
    )


def test_the_ticks_of_eight_keys_do_not_collide_and_only_clear_effects_get_a_curve(wide):
    study, _ = wide
    options = [f"a long option {number}" for number in range(12)]
    crowded = make_effect("policy.name", options, range(12), is_clear=False, is_choice=True)
    for effect in (*study.effects(), crowded):
        with plotting.styled(plotting.PAGE):
            figure = search_figures.effect(study, effect)
            figure.draw_without_rendering()
            (axes,) = figure.axes
            low, high = axes.get_xlim()
            shown = [x for x in axes.get_xticklabels() if low <= x.get_position()[0] <= high]
            boxes = [label.get_window_extent() for label in shown]
        assert len(boxes) >= 2
        assert all(left.x1 < right.x0 for left, right in pairwise(boxes)), effect.key
        curves = [x for x in axes.lines if np.array_equal(x.get_ydata(), effect.means)]
        assert bool(curves) == bool(axes.patches) == effect.is_clear


def test_every_place_gives_the_winner_the_same_interval(wide, tmp_path, capsys, monkeypatch):
    study, page = wide
    selection, drawn = study.selections[0], []
    scores = result_of(selection.winner).test_returns
    interval = mean_interval(scores, selection.noise)
    assert interval.low < mean_interval(scores).low - 10
    assert page.text.count(span(interval)) == 2  # the headline and the table

    def keep(figure):
        drawn.extend(list(line.get_xdata()) for line in figure.axes[0].lines)
        return b""

    monkeypatch.setattr(plotting, "svg", keep)
    winner = replace(selection.winner, metrics={"noise": selection.noise})
    write_report(replace(study, effects=list), tmp_path / "study.html")
    write_run_report(winner, tmp_path / "run.html")
    assert drawn.count([interval.low, interval.high]) == 2
    assert span(interval) in Page(tmp_path / "run.html").text
    compare([winner, selection.baseline], tmp_path / "curves.svg")
    assert span(interval) in capsys.readouterr().out
