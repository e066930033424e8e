"""A grid's groups and tables, from runs with chosen scores."""

import csv
import io
import json
import math
import re
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_records import make_result, make_run
from matplotlib.colors import to_rgb
from scipy import stats

from evosearch.cli.arguments import GRID_ROWS
from evosearch.config.overrides import parse
from evosearch.reporting import plotting
from evosearch.reporting.grids import documents, figures, findings, sheets
from evosearch.reporting.grids.groups import Grid, swept_values
from evosearch.reporting.summary import print_grid

SCORES = {
    ("cartpole", "shade"): [400.0, 500.0, 450.0, 480.0],
    ("cartpole", "best1bin"): [100.0, 420.0, 300.0, 200.0],
    ("acrobot", "shade"): [-80.0, -90.0, -85.0, -100.0],
    ("acrobot", "best1bin"): [-95.0, -180.0, -120.0, -90.0],
}


def child(root, job, scores=None, first_seed=0, params=None, **fields):
    result = scores and make_result(scores, first_seed=first_seed)
    tags = {"evosearch.job": job} | fields.pop("tags", {})
    return make_run(root, result, name=job, tags=tags, params=params or {}, **fields)


@pytest.fixture(scope="module")
def children(tmp_path_factory):
    """Two seeds of two repeats each."""
    root = tmp_path_factory.mktemp("grid")
    return [
        child(root, f"env={env} de={de} seed={seed}", scores[2 * seed :][:2], 2 * seed, env=env)
        for ((env, de), scores), seed in product(SCORES.items(), (0, 1))
    ]


def listed(capsys, runs, rows, format="json"):
    findings.print_rows(Grid.of(runs), rows, format)
    output = capsys.readouterr().out
    return json.loads(output) if format == "json" else output


def test_seeds_and_repeats_are_pooled_in_each_group_and_env(children, capsys):
    rows = listed(capsys, children, "groups")
    assert [(row["env"], row["de"], row["seeds"]) for row in rows] == [(*c, 4) for c in SCORES]
    for row, scores in zip(rows, SCORES.values(), strict=True):
        expected = np.mean(scores), *stats.ttest_1samp(scores, 0).confidence_interval()
        assert [row[f"test/return{end}"] for end in ("", "_low", "_high")] == pytest.approx(
            expected
        )
    for row in listed(capsys, children, "differences"):
        pair = SCORES[row["env"], "best1bin"], SCORES[row["env"], "shade"]
        expected = stats.ttest_rel(*pair).confidence_interval()
        assert (row["difference_low"], row["difference_high"]) == pytest.approx(expected)


def test_envs_are_put_on_one_scale_before_they_are_pooled(children, capsys):
    ends = {"cartpole": (100, 500), "acrobot": (-180, -80)}
    for row in listed(capsys, children, "overall"):
        scaled = [np.interp(SCORES[env, row["de"]], ends[env], (0, 1)) for env in ends]
        assert row["iqm"] == pytest.approx(stats.trim_mean(scaled, 0.25, axis=None))
        assert row["iqm_low"] < row["iqm"] < row["iqm_high"]
    (pair,) = listed(capsys, children, "pairs")
    assert (pair["de"], pair["beats"]) == ("shade", "de=best1bin")
    assert pair["probability"] == pytest.approx((15 + 13.5) / 32)


def test_the_order_in_which_runs_started_changes_no_number(children, capsys):
    forward, backward = (listed(capsys, runs, "overall") for runs in (children, children[::-1]))
    assert forward == backward[::-1]


def test_every_table_has_the_swept_keys_in_every_format(children, capsys):
    assert tuple(sheets.SHEETS) == GRID_ROWS
    for rows in GRID_ROWS:
        as_json = listed(capsys, children, rows)
        as_csv = list(csv.DictReader(io.StringIO(listed(capsys, children, rows, "csv"))))
        assert as_csv == [{k: "" if v is None else str(v) for k, v in r.items()} for r in as_json]
        assert as_json[0]["de"] in ("shade", "best1bin")
        assert re.search(r"\bde &", listed(capsys, children, rows, "latex"))
    assert [row["run_id"] for row in listed(capsys, children, None)] == [c.run_id for c in children]


def test_a_seed_that_two_runs_share_counts_once(tmp_path, capsys):
    runs = [child(tmp_path, f"repeats={n}", [1.0, 2.0, 6.0][:n]) for n in (2, 3)]
    (row,) = listed(capsys, runs, "groups")
    assert (row["seeds"], row["test/return"]) == (3, 3.0)


def test_other_kwargs_make_another_env_but_other_test_episodes_a_group(tmp_path):
    grid = Grid.of(
        child(tmp_path, f"+env.kwargs.g={g} test.episodes={n}", params={"env.kwargs.g": str(g)})
        for g, n in product((5, 10), (1, 2))
    )
    assert grid.envs == {
        f"cartpole (g={g})": {"env": "cartpole", "env.kwargs.g": g} for g in (5, 10)
    }
    assert list(grid.groups) == ["test.episodes=1", "test.episodes=2"]


def test_an_experiment_is_a_group_unless_it_only_chooses_the_env(tmp_path):
    def grid(*envs):
        return Grid.of(
            child(tmp_path, f"experiment={x}", env=env) for x, env in zip("ab", envs, strict=True)
        )

    assert list(grid("cartpole", "cartpole").groups) == ["experiment=a", "experiment=b"]
    assert list(grid("cartpole", "acrobot").groups) == ["all runs"]


def test_swept_values_are_read_back_as_hydra_wrote_them(tmp_path):
    (sweep,) = parse([r"+k=1e-5,null,true,[32,32],'a b=c','it\'s',a\ b\,c,m:Class,'7'"])
    read = [swept_values(child(tmp_path, f"+k={v} seed=1")) for v in sweep.sweep_string_iterator()]
    values = [1e-5, None, True, [32, 32], "a b=c", "it's", "a b,c", "m:Class", "7"]
    assert read == [{"k": value, "seed": 1} for value in values]


def test_one_seed_gives_no_interval(tmp_path, capsys):
    runs = [child(tmp_path, f"de={de}", [score]) for de, score in (("a", 1.0), ("b", 2.0))]
    assert [row["iqm_low"] for row in listed(capsys, runs, "overall")] == [None, None]
    output = listed(capsys, runs, None, "table")
    assert "this may be luck" in output
    assert all(run.run_id[:8] in output for run in runs)


def test_what_is_left_out_is_named(children, tmp_path, capsys):
    reason = {"evosearch.reason": "boom\nTraceback"}
    failed = child(tmp_path, "env=acrobot de=x seed=0", env="acrobot", state="failed", tags=reason)
    spoilt = child(tmp_path, "env=cartpole de=x seed=0", [9e9, 1.0])
    content = json.loads((spoilt.folder() / "repeats.json").read_text())
    content["repeats"][1]["test_return"] = math.nan
    (spoilt.folder() / "repeats.json").write_text(json.dumps(content))
    runs = [*children, failed, spoilt]
    assert listed(capsys, runs, "overall") == listed(capsys, children, "overall")
    print_grid(make_run(tmp_path, role="grid"), runs)
    output = capsys.readouterr().out
    for note in ("9 of 10 runs complete", "failed: boom\n", "1 training with no finite", ": de=x."):
        assert note in output


def test_a_grid_with_no_result_yet_has_a_report(tmp_path):
    grid = Grid.of(child(tmp_path, f"de={de}", state="running") for de in "ab")
    documents.write_report(make_run(tmp_path, role="grid"), grid, tmp_path / "report.html")
    assert "leave out 2 of 2 runs (2 running)" in (tmp_path / "report.html").read_text()


def test_users_text_stays_text(children, tmp_path, capsys):
    nasty = r"'[<script>&$x_%^~#{}\input|'"
    runs = [
        replace(c, tags={"evosearch.job": c.name.replace("shade", nasty)}) for c in children[:4]
    ]
    latex = listed(capsys, runs, None, "latex")
    assert (
        r"{[}\textless{}script\textgreater{}\&\$x\_\%\textasciicircum{}\textasciitilde{}" in latex
    )
    assert r"\#\{\}\textbackslash{}input\textbar{}" in latex
    documents.write_report(make_run(tmp_path, role="grid"), Grid.of(runs), tmp_path / "r.html")
    assert "<script" not in (tmp_path / "r.html").read_text()


def test_curves_have_a_panel_for_each_env_and_one_colour_for_each_group(children):
    panels = figures.learning_curves(Grid.of(children)).axes
    assert [axes.get_title("left") for axes in panels] == ["cartpole", "acrobot"]
    lines = [line for axes in panels for line in axes.lines]
    assert [line.get_color() for line in lines] == [*plotting.PALETTE[:2]] * 2
    assert [line.get_ydata()[-1] - 10 for line in lines] == list(map(np.mean, SCORES.values()))
    band = panels[0].collections[0].get_paths()[0].vertices
    interval = stats.ttest_1samp(SCORES["cartpole", "shade"], 0).confidence_interval()
    assert band[:, 1].max() - 10 == pytest.approx(interval.high)


def test_of_many_groups_the_highest_are_drawn(tmp_path):
    grid = Grid.of(child(tmp_path, f"l2_decay={n}", [float(n)]) for n in range(14))
    assert list(figures.colours(grid)) == [f"l2_decay={n}" for n in range(2, 14)]
    assert "12 of 14 groups" in figures.omissions(grid)[0]
    assert {first for first, _ in grid.standings.improvements} == {"l2_decay=13"}


@given(st.integers(2, 20))
def test_colours_stay_distinct(count):
    colours = list(map(to_rgb, plotting.distinct_colours(count)))
    assert len(colours) == count
    assert min(math.dist(*pair) for pair in combinations(colours, 2)) > 0.2
