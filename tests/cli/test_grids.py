"""A real grid, through every command that reads one."""

import json
import re
import shutil
from itertools import product
from pathlib import Path

import pytest
from small_runs import TRAIN, WALK


def test_a_grid_is_listed_compared_and_exported_to_stand_without_the_store(cli, store):
    Path("bonus.txt").write_text("1")
    sweeps = "+env.kwargs.bonus=0,5", "switchover=0,1", "seed=0,1"
    ref = cli("-m", *TRAIN, "+env.kwargs.note=bonus.txt", *sweeps).ref
    runs = store.find(parent=ref)
    groups = cli("list", ref, "--rows", "groups", "--json").out
    for row, first, second in zip(json.loads(groups), runs[::2], runs[1::2], strict=True):
        assert first.name.startswith(f"+env.kwargs.bonus={row['env.kwargs.bonus']} ")
        assert (
            row["test/return"] == (first.metrics["test/return"] + second.metrics["test/return"]) / 2
        )
    assert "all (scaled IQM)" in (latex := cli("list", ref, "--latex").out)
    assert [run[:8] in cli("list").out for run in (ref, runs[0].run_id)] == [True, False]
    assert "needs a grid" in cli("list", runs[0].run_id, "--rows", "groups").err

    compared = cli("compare", ref, runs[0].run_id, "-o", "curves.pdf").out
    assert f"#2 {runs[0].name}" in compared
    assert Path("curves.pdf").read_bytes().startswith(b"%PDF")

    assert cli("export", ref, "out").status == 0
    assert Path("out/groups.json").read_text() == groups
    assert Path("out/table.tex").read_text() == latex
    assert len(list(Path("out/figures").glob("*.pdf"))) == 4
    assert [path.parent.is_symlink() for path in Path("out/runs").glob("*/data/bonus.txt")].count(
        False
    ) == 1
    Path("mlflow.db").unlink()
    Path("bonus.txt").unlink()
    shutil.rmtree("mlruns")
    assert cli("list", "out", "--rows", "groups", "--json").out == groups
    assert cli("report", "out", "-o", "again.html").status == 0
    assert cli("reproduce", f"out/runs/{runs[-1].run_id}", "--trust-source").status == 0


def test_an_envs_own_metric_is_shown_wherever_the_return_is(cli, store, folder):
    """The metric is the reward plus one, so the return says what it must be."""
    (folder / "walk.py").write_text(WALK.replace("False, {}", "False, {'near': reward + 1}"))
    grid = cli("-m", *TRAIN, "env.metrics=[near]", "switchover=0,1", "repeats=2").ref
    for rows, ends in {"runs": [""], "seeds": [""], "groups": ["", "_low", "_high"]}.items():
        for row, end in product(json.loads(cli("list", grid, "--rows", rows, "--json").out), ends):
            assert row[f"test/near{end}"] == pytest.approx(row[f"test/return{end}"] + 1)
    assert r"test near & 95\% interval" in cli("list", grid, "--latex").out
    assert "test near" in cli("list", grid, "--rows", "runs").out

    first, second = (run.run_id for run in store.find(parent=grid))
    scores = json.loads(cli("evaluate", first, "--json").out)
    expected = {end: scores[end] + 1 for end in ("mean", "low", "high")}
    assert scores["metrics"] == {"near": pytest.approx(expected)}
    assert "Mean near: " in cli("evaluate", first).out
    sentence = r"Test near \S+ \(95% interval .* over 2 training seeds"
    assert len(re.findall(sentence, cli("compare", first, second).out)) == 2
    assert cli("export", first, "out").status == 0
    assert re.search(sentence, Path("out/report.html").read_text())
    assert "test/near" in Path("out/scores.csv").read_text()
