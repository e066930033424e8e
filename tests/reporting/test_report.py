"""The HTML report and its figures."""

import base64
import io
import re
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import made_up_records as made_up
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_records import make_result, make_run, make_selection, make_study, make_trials
from PIL import Image

from evosearch.reporting import figures, search_figures
from evosearch.reporting.report import write_report, write_run_report
from evosearch.reporting.verdict import judge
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
    study = replace(study, search=search)
    return study, report(study, root)


def test_the_report_has_the_verdict_every_trial_and_every_figure(finished):
    study, page = finished
    verdict = judge(study)
    assert all(sentence in page.text for sentence in (verdict.headline, *verdict.findings))
    assert all(trial.run.run_id[:8] in page.text for trial in study.trials)
    assert f"evosearch reproduce {study.selections[0].winner.run_id}" in page.text
    assert "123.4" in page.text
    assert set(page.pictures) == {
        "animation", "seeds", "history", "importances", "effects", "curves", "gap",
    }  # fmt: skip
    assert {"switchover to NES", "winner", "baseline"} <= page.words_in("curves")
    assert {"l2_decay (log scale)", "0.001", "unused", "[0.5, 1.0]"} <= page.words_in("effects")
    assert Image.open(io.BytesIO(page.pictures["animation"])).n_frames > 1


def test_the_report_stands_alone_and_keeps_text_as_text(finished):
    _, page = finished
    assert all(link.startswith("data:") for link in page.links)
    assert not re.search(r"url\(|@import|hunter2", page.source)
    assert "script" not in page.tags
    assert AWKWARD in page.text
    assert AWKWARD in page.words_in("effects")


def test_a_running_pareto_study_shows_its_front_and_its_leader(tmp_path):
    trials = [
        replace(trial, steps_to_threshold=1000.0 * trial.number, on_front=trial.state == "complete")
        for trial in make_trials(tmp_path, 5)
    ]
    trials = [replace(t, run=make_run(tmp_path, make_result([9.0], tested=False))) for t in trials]
    study = make_study(tmp_path, trials, importances=dict)
    page = report(replace(study, search=study.search.replace({"objective": "pareto"})), tmp_path)
    assert "Provisional best: trial 4" in page.text
    assert "front" in page.words_in("pareto")
    assert {"trial 4", "trial 0 (defaults)"} <= page.words_in("curves")
    assert not {"importances", "animation", "seeds"} & set(page.pictures)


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


def test_a_log_scale_spaces_decades_evenly():
    scale = search_figures.scale("tag(log, interval(1e-4, 1))", [1e-4, 1e-2, 1, 0, "auto"])
    assert scale.positions[:3] == pytest.approx([0, 0.5, 1])
    assert [scale.ticks[position] for position in scale.positions[3:]] == ["0", "auto"]


def test_choices_are_spaced_evenly_in_numeric_order():
    scale = search_figures.scale("choice(8, 64, 1024)", [1024, 8, "unused", 64])
    assert [scale.ticks[x] for x in sorted(scale.positions)] == ["8", "64", "1024", "unused"]


@given(
    st.sampled_from(["interval(0, 9)", "tag(log, interval(1, 9))", "choice(a, b)"]),
    st.lists(st.integers(-(10**6), 10**6).map(lambda n: n / 1000), min_size=1),
)
def test_every_scale_keeps_different_values_apart(sweep, values):
    positions = search_figures.scale(sweep, values).positions
    assert len(set(positions)) == len(set(values)) == len(set(zip(values, positions, strict=True)))
