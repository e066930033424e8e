"""A real grid, through every command that reads one."""

import json
import shutil
from pathlib import Path

from small_runs import TRAIN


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
