"""Pictures of a study for the README: its report, and MLflow's trials table and comparison.

Run it in the folder that holds the store. It needs Chromium on PATH.
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from PIL import Image
from playwright.sync_api import Page, Route, sync_playwright

EVOSEARCH = [sys.executable, "-m", "evosearch"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_MS = 120_000
WINDOW = {"width": 1600, "height": 900}

TRIAL_LINKS = ".ag-row a[href*='/runs/']"
COMPARISON_AXES = ".parcoords .dimension"
CLOSE_SIDE_PANEL = "[data-component-id='mlflow.assistant.chat_panel.close']"


@contextmanager
def offline_page() -> Iterator[Page]:
    """A page that can reach only local files and this machine."""

    def refuse(route: Route) -> None:
        route.abort()

    def is_remote(url: str) -> bool:
        return urlsplit(url).scheme != "file" and urlsplit(url).hostname != "127.0.0.1"

    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*quiet, no_lookups])
        page = browser.new_page(viewport=WINDOW, service_workers="block")
        page.set_default_timeout(PATIENCE_MS)
        page.route(is_remote, refuse)
        yield page
        browser.close()


@contextmanager
def ui_links(study: str) -> Iterator[list[str]]:
    """The links that `evosearch ui` prints, while it serves them."""
    command = [*EVOSEARCH, "ui", study, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            links = []
            for line in server.stdout:
                if line.startswith("Ctrl-C"):
                    break
                links += [word for word in line.split() if word.startswith("http://")]
            yield links
        finally:
            server.terminate()


def open_link(page: Page, link: str, selector: str) -> None:
    page.goto("about:blank")  # Links that differ only after the # would not load the page anew.
    page.goto(link)
    page.wait_for_selector(selector)


def save(page: Page, path: Path) -> None:
    for button in page.locator(CLOSE_SIDE_PANEL).all():
        button.click()
    page.mouse.move(0, 0)
    page.wait_for_timeout(3000)  # Charts take the room that the panel left.
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=3).save(path, optimize=True)
    print(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", help="a name from `evosearch list`")
    parser.add_argument("folder", type=Path, help="where the pictures go")
    options = parser.parse_args()
    if CHROMIUM is None:
        parser.error("there is no chromium on PATH")
    options.folder.mkdir(parents=True, exist_ok=True)

    with offline_page() as page, tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.html")
        subprocess.run([*EVOSEARCH, "report", options.study, "-o", report], check=True)
        page.set_viewport_size({"width": 1200, "height": 960})
        open_link(page, report.as_uri(), "#verdict")
        save(page, options.folder / "report.png")
        page.set_viewport_size(WINDOW)
        with ui_links(options.study) as (trials, comparison, _):
            open_link(page, trials, TRIAL_LINKS)
            save(page, options.folder / "mlflow-trials.png")
            open_link(page, comparison, COMPARISON_AXES)
            save(page, options.folder / "mlflow-comparison.png")


if __name__ == "__main__":
    main()
