"""`evosearch ui`, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import Request, urlopen

import pytest
from servers import answers
from stored_results import log_run, make_result

from evosearch.cli import reading
from evosearch.errors import UserError
from evosearch.runs import refs
from evosearch.tracking.ui.server import listen
from evosearch.tracking.ui.views import save_views
from evosearch.training import experiment


@contextmanager
def running(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def log_study(store, name):
    parent = store.start(make_result().settings, "study", name, study=name)
    for level, state in [(10, "complete"), (90, "pruned"), (30, "complete")]:
        result = make_result(level, changes={"l2_decay": level / 100})
        log_run(store, result, "trial", f"{name} {level}", state, parent=parent, study=name)
    log_run(store, result, "winner", parent=parent, study=name)
    return parent


def view_of(store, link):
    """The settings that the UI loads for a link, and the runs that it then lists."""
    page = urlsplit(urlsplit(link).fragment)
    experiment = store.client.mlflow.get_experiment(page.path.split("/")[2])
    (key,) = parse_qs(page.query)["viewStateShareKey"]
    view = json.loads(experiment.tags[f"mlflow.sharedViewState.{key}"])
    runs = store.client.mlflow.search_runs(
        [experiment.experiment_id], view["searchFilter"], order_by=[f"{view['orderByKey']} DESC"]
    )
    return view, [run.info.run_name for run in runs]


def test_the_link_lists_the_trials_of_the_newest_study_or_of_the_ref(store):
    with pytest.raises(UserError, match="no runs"):
        reading.ui(None, None)
    plain = log_run(store, make_result(), name="plain")
    assert refs.subject(store, None).run_id == plain
    first = log_study(store, "it's")
    log_study(store, "new")
    log_run(store, make_result(500), name="better")

    def listed(ref):
        return view_of(store, next(save_views(store, refs.subject(store, ref)))[1])

    assert listed(None)[1] == ["new 30", "new 10", "new 90"]
    assert listed(plain)[1] == ["better", "plain"]
    for ref in ("it's", store.find(parent=first)[0].run_id):
        view, names = listed(ref)
        assert names == ["it's 30", "it's 10", "it's 90"]
        assert [c for c in view["selectedColumns"] if "params" in c] == ["params.`l2_decay`"]


def test_the_view_has_every_searched_key_from_the_first_trial_on(store):
    settings = experiment.sized(make_result().settings)
    keys = ["switchover", "l2_decay", "nes.sigma", "nes.learning_rate", "nes.population_size"]
    keys += ["de.population_size", "de.crossover_probability", "de.episodes", "de.name"]
    space = {f"search.space.{key}": "a sweep" for key in keys}
    parent = store.start(settings, "study", "nine", study="nine", params=space)

    def start(changes, without=()):
        flat = settings.replace(changes).flat()
        values = {key: flat[key] for key in keys if not key.startswith(without)}
        tags = {"evosearch.params": json.dumps(values)}
        return store.start(settings.replace(changes), "trial", "a trial", parent=parent, tags=tags)

    def view():
        return view_of(store, next(save_views(store, store.get(parent)))[1])[0]

    start({})
    wanted = {f"{'params' if key == 'de.name' else 'metrics'}.`{key}`" for key in keys}
    assert wanted <= set(view()["selectedColumns"])

    alone = store.get(start({"switchover": 0}, without="de."))
    assert alone.params["de.population_size"] == alone.params["de.name"] == "no effect"
    assert set(alone.metrics) == set(keys[:5])
    assert wanted <= set(view()["selectedColumns"])
    every_key, every_trial = view()["compareRunCharts"]
    assert {*every_key["selectedMetrics"], *every_key["selectedParams"]} == {*keys, "score"}
    assert set(every_trial["selectedMetrics"]) == {*keys[:5], "score"}


def test_a_grids_swept_numbers_sort_as_numbers(store):
    settings, sizes = make_result().settings, [16, 8, 128]
    parent = store.start(settings, "grid", "grid-0", params={"de.population_size": sizes})
    for size in sizes:
        store.start(settings.replace({"de.population_size": size}), "run", str(size), parent=parent)
    view, _ = view_of(store, next(save_views(store, store.get(parent)))[1])
    (column,) = (name for name in view["selectedColumns"] if "population" in name)
    runs = store.client.mlflow.search_runs(["1"], view["searchFilter"], order_by=[column])
    assert [run.info.run_name for run in runs] == ["8", "16", "128"]


def test_the_ui_avoids_a_busy_port_answers_at_once_and_dies_with_its_command(store):
    log_study(store, "night")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        taken = busy.getsockname()[1]
        program = f"from evosearch.cli.reading import ui; ui(None, {taken})"
        with running("-c", program, stdout=subprocess.PIPE) as command:
            link = urlsplit(next(line for line in command.stdout if "http" in line).strip())
            assert link.hostname == "127.0.0.1"
            assert link.port != taken
            query = f"path=config.yaml&run_uuid={store.find(role='winner')[0].run_id}"
            with urlopen(f"http://{link.netloc}/get-artifact?{query}") as response:
                assert b"CartPole-v1" in response.read()
            with pytest.raises(HTTPError, match="404"):
                urlopen(f"http://{link.netloc}/ajax-api/3.0/mlflow/assistant/config")
            with pytest.raises(HTTPError, match="403"):
                urlopen(Request(f"http://{link.netloc}/", headers={"Host": "other.invalid"}))
            command.kill()
            command.wait()
            assert not answers(link.port)
    with listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_links_follow_the_runs_into_a_renamed_experiment(store):
    log_study(store, "night")
    store.client.mlflow.rename_experiment("1", "poles")
    _, link = next(save_views(store, refs.subject(store, None)))
    assert view_of(store, link)[1] == ["night 30", "night 10", "night 90"]
    assert {e.name for e in store.client.mlflow.search_experiments()} == {"Default", "poles"}
