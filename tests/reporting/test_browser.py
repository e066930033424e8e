"""The report and MLflow's pages, as Chromium shows them on a desk, a phone and paper."""

import base64
import re
import runpy
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from made_up_records import make_result, make_run, make_wide_study
from playwright.sync_api import expect

from evosearch.cli.main import main
from evosearch.reporting.grids import documents
from evosearch.reporting.grids.groups import Grid
from evosearch.reporting.report import write_report
from evosearch.runs.studies import read_study
from evosearch.tracking.store import Store

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "screenshots.py"
browsing = SimpleNamespace(**runpy.run_path(str(SCRIPT)))

pytestmark = pytest.mark.skipif(browsing.CHROMIUM is None, reason="there is no chromium on PATH")

TRIALS = 5
SEARCH = f"""-m search=hybrid env=cartpole search.name=seen search.trials={TRIALS} repeats=1
    budget.steps=8000 search.final_repeats=5 validation.episodes=4 test.episodes=2 workers=1"""
A4_TEXT_WIDTH = 718  # in pixels, between margins of a centimetre
CUT_OFF = """elements => elements
    .filter(e => e.checkVisibility())
    .filter(e => e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1)
    .map(e => e.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser_page():
    with browsing.offline_page() as page:
        yield page


@pytest.fixture
def page(browser_page):
    browser_page.emulate_media(media="screen")
    browser_page.set_viewport_size(browsing.WINDOW)
    return browser_page


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Of a study with eight keys, and of the same with twenty more."""
    root = tmp_path_factory.mktemp("reports")
    study = make_wide_study(root)
    more = {f"policy.some_long_name_{number}": 0.000123 for number in range(20)}
    trials = tuple(replace(trial, params=trial.params | more) for trial in study.trials)
    write_report(study, root / "eight.html")
    write_report(replace(study, trials=trials, effects=list), root / "many.html")
    return root


def show(page, path, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(path.as_uri())


def cut_off(page):
    return page.eval_on_selector_all(".table, th, td, code, p, img", CUT_OFF)


@pytest.mark.parametrize("name", ["eight.html", "many.html"])
@pytest.mark.parametrize("width", [390, 820, 1280])
def test_no_screen_cuts_anything_off_or_hides_the_winner(page, reports, name, width):
    show(page, reports / name, width)
    rows = page.locator("#trials tbody tr:visible")
    assert rows.count() == 13
    assert "winner" in rows.last.inner_text()
    for box in page.locator(".unfold input").all():
        box.check()
    assert rows.count() == 40
    assert cut_off(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize("width", [390, 1280])
def test_a_grids_page_cuts_nothing_off(page, tmp_path, width):
    names = (f"nes._target_=my_package.strategies:Strategy{n} policy.hidden=[64,64]" for n in "AB")
    runs = [make_run(tmp_path, make_result([1.0, 2.0]), name=name) for name in names]
    parent = make_run(tmp_path, role="grid")
    documents.write_report(parent, Grid.of(runs), tmp_path / "grid.html")
    show(page, tmp_path / "grid.html", width)
    for box in page.locator(".unfold input").all():
        box.check()
    assert page.locator("figure").count() == 4
    assert cut_off(page) == []


def test_a_phone_shows_the_test_return_first_and_figures_with_legible_text(page, reports):
    show(page, reports / "eight.html", 390)
    expect(page.locator(".headline", has_text="test return 451.0")).to_be_in_viewport(ratio=1)
    figures = page.eval_on_selector_all(
        "img[src^='data:image/svg']", "all => all.map(image => [image.src, image.width])"
    )
    assert len(figures) == 12
    for source, width in figures:
        svg = base64.b64decode(source.partition(",")[2]).decode()
        drawn_width = float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
        smallest = min(map(float, re.findall(r"font[^;]*?([\d.]+)px", svg)))
        assert smallest * width / drawn_width >= 11


@pytest.mark.parametrize("name", ["eight.html", "many.html"])
def test_a_print_has_every_trial_column_setting_and_command(page, reports, name):
    page.emulate_media(media="print")
    show(page, reports / name, A4_TEXT_WIDTH)
    assert page.locator("#trials tbody tr:visible").count() == 40
    assert page.locator("td:not(:empty):not(:visible)").count() == 0
    assert page.locator("code").first.inner_text().endswith("seed=7")
    assert cut_off(page) == []


def test_mlflow_and_the_report_show_a_real_search(page, tmp_path):
    with chdir(tmp_path):
        assert main(SEARCH.split()) == 0
        study = read_study(Store(), "seen")
        scores = {trial.run.run_id: trial.score for trial in study.trials}

        page.goto((study.run.folder() / "report.html").as_uri())
        assert "95% interval" in page.inner_text("#verdict")
        assert page.locator("#trials td.ref").all_inner_texts() == [run_id[:8] for run_id in scores]
        widths = page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)")
        assert len(widths) == 5  # Five trials are too few for the keys' effects.
        assert all(widths)

        with browsing.ui_links("seen") as (table, comparison, overview):
            browsing.open_link(page, table, browsing.TRIAL_LINKS)
            links = page.locator(browsing.TRIAL_LINKS)
            expect(links).to_have_count(TRIALS, timeout=browsing.PATIENCE_MS)
            from_top = sorted(links.all(), key=lambda link: link.bounding_box()["y"])
            ids = [re.search(r"/runs/(\w+)", link.get_attribute("href"))[1] for link in from_top]
            assert set(ids) == set(scores)
            assert [scores[run_id] for run_id in ids] == sorted(scores.values(), reverse=True)

            links.filter(has_text="winner").click()
            page.get_by_text("About this run").wait_for()
            assert study.selections[0].trial.run.run_id in page.url
            page.go_back()
            page.locator(".ag-header-cell", has_text="de.mutation_factor").wait_for()

            browsing.open_link(page, comparison, browsing.COMPARISON_AXES)
            page.reload()
            page.locator(browsing.COMPARISON_AXES, has_text="switchover").first.wait_for()

            page.goto(overview)
            link = page.get_by_role("link", name="the winner", exact=True).get_attribute("href")
            assert link == f"#/runs/{study.selections[0].winner.run_id}"
