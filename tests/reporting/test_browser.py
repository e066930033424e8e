"""A real search, seen in Chromium through the link that `evosearch ui` prints and the report."""

import re
import runpy
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from evosearch.cli.main import main
from evosearch.runs.studies import read_study
from evosearch.tracking.store import Store

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "screenshots.py"
browsing = SimpleNamespace(**runpy.run_path(str(SCRIPT)))

pytestmark = pytest.mark.skipif(browsing.CHROMIUM is None, reason="there is no chromium on PATH")

TRIALS = 5
SEARCH = f"""-m search=hybrid env=cartpole search.name=seen search.trials={TRIALS} repeats=1
    budget.steps=8000 search.pruner=none search.finalists=1 search.selection_repeats=1
    validation.episodes=4 test.episodes=2 workers=1"""


def test_mlflow_and_the_report_show_the_trials_best_first(tmp_path):
    with chdir(tmp_path), browsing.offline_page() as page:
        assert main(SEARCH.split()) == 0
        study = read_study(Store(), "seen")
        scores = {trial.run.run_id: trial.score for trial in study.trials}

        page.goto((study.run.folder() / "report.html").as_uri())
        assert "95% interval" in page.inner_text("#verdict")
        assert page.locator("#trials td.ref").all_inner_texts() == [run_id[:8] for run_id in scores]
        widths = page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)")
        assert len(widths) >= 6
        assert all(widths)
        page.set_viewport_size({"width": 400, "height": 760})
        assert page.evaluate("document.documentElement.scrollWidth") == 400

        page.set_viewport_size(browsing.WINDOW)
        with browsing.ui_links("seen") as (table, comparison):
            browsing.open_link(page, table, browsing.TRIAL_LINKS)
            links = page.locator(browsing.TRIAL_LINKS)
            expect(links).to_have_count(TRIALS, timeout=browsing.PATIENCE_MS)
            from_top = sorted(links.all(), key=lambda link: link.bounding_box()["y"])
            ids = [re.search(r"/runs/(\w+)", link.get_attribute("href"))[1] for link in from_top]
            assert set(ids) == set(scores)
            assert [scores[run_id] for run_id in ids] == sorted(scores.values(), reverse=True)

            browsing.open_link(page, comparison, browsing.COMPARISON_AXES)
            page.locator(browsing.COMPARISON_AXES, has_text="switchover").wait_for()
