"""The tutorial's own commands, in order: only the budget and the time limit are cut."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from small_runs import run_cli
from stored_results import empty_store

from evosearch.policies.torch_policy import to_module
from evosearch.runs.studies import read_study
from evosearch.tracking import artifacts

DOCS = Path(__file__).parents[2] / "docs"
RECIPE = Path("conf/experiment/catch.yaml")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL)


def test_a_researchers_week(tmp_path, monkeypatch, capsys):
    home = Path(shutil.copytree(DOCS / "examples" / "week", tmp_path / "week"))
    monkeypatch.chdir(home)
    assert blocks("yaml") == [RECIPE.read_text()]
    small = "1_500\nvalidation: {episodes: 8}\ntest: {episodes: 8}\nworkers: 1"
    RECIPE.write_text(RECIPE.read_text().replace("40_000", small))
    store = empty_store(home)

    script = "".join(blocks("sh")).replace("\\\n", "").replace("timeout=300", "timeout=20")
    *at_home, last = script.splitlines()
    refs, printed = {}, {}
    for line in at_home:
        program, *arguments = (refs.get(word, word) for word in shlex.split(line))
        if program == "cd":
            monkeypatch.chdir(*arguments)
        elif "-m" in arguments:  # in a process of its own, as a night's job would be
            subprocess.run([sys.executable, "-m", program, *arguments], check=True)
        elif program == "evosearch":
            ran = run_cli(capsys, *arguments)
            assert ran.status == 0, f"{line}\n{ran.err}"
            printed[arguments[0]] = ran.out
            if "repeats=3" in arguments:
                refs["WARM" if "init=catch" in arguments else "COLD"] = ran.ref
        else:
            subprocess.run([program, *arguments], check=True)

    study = read_study(store, "catch")
    assert 0 < len(study.trials) < 1000
    winner = artifacts.read_result(study.selections[-1].winner.folder())
    assert winner.test_return is not None
    assert "catch" in (home / "catch.html").read_text()
    assert "paired over the 3 seeds" in printed["compare"]
    assert (home / "gusts.pdf").read_bytes().startswith(b"%PDF")

    export = Path("handover")
    warm = artifacts.read_result(export)
    assert warm.settings.init == study.selections[-1].winner.run_id
    assert artifacts.read_start(export).sha256 == winner.policy.sha256
    assert warm.policy.weights.size == (8 * 5 + 1) * 3  # the head alone
    for name, frozen in winner.policy.frozen.items():
        assert np.array_equal(warm.policy.frozen[name], frozen)
    assert winner.policy.frozen

    # A new process, which has never seen the user's modules.
    (python,) = blocks("python")
    command = f"from evosearch.cli.main import main; assert main({shlex.split(last)[1:]}) == 0\n"
    colleague = subprocess.run(
        [sys.executable, "-c", command + python], capture_output=True, text=True, check=False
    )
    assert colleague.returncode == 0, colleague.stderr
    assert warm.policy.sha256 in colleague.stdout
    screen = np.zeros((2, 5, 5), np.float32)
    screen[0, 2, 4] = screen[1, 4, 2] = 1
    assert int(colleague.stdout.split()[-1]) == to_module(warm.policy).act(screen)
    assert [path.name for path in Path().iterdir()] == ["handover"]
