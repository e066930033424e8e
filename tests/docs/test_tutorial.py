"""The tutorial's own commands, in order: with a smaller budget and fewer episodes and trials."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from small_runs import run_cli
from stored_results import empty_store

from evosearch.policies.torch_policy import to_module
from evosearch.runs.studies import find_study
from evosearch.tracking import artifacts

DOCS = Path(__file__).parents[2] / "docs"
RECIPE = Path("conf/experiment/tower.yaml")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DOCS / "examples" / "tower", tmp_path / "tower"))
    yield Path.cwd()
    gymnasium.registry.pop("Tower-v0", None)
    for name in ("tower", "port", "wrong_port"):
        sys.modules.pop(name, None)


def test_from_a_control_problem_to_a_deployed_policy(home, monkeypatch, capsys):
    assert blocks("yaml") == [RECIPE.read_text()]
    small = RECIPE.read_text().replace("500_000", "60_000\nworkers: 1")
    RECIPE.write_text(small.replace("2024.csv", "2024.csv\n  episodes: 10"))
    store = empty_store(home)

    script = "".join(blocks("sh")).replace("\\\n", "").replace("--episodes 300", "--episodes 50")
    *at_home, last = script.replace("trials=60", "trials=4 search.final_repeats=5").splitlines()
    printed = []
    for line in at_home:
        program, *arguments = shlex.split(line)
        if program == "cd":
            monkeypatch.chdir(*arguments)
        elif program == "python":
            runpy.run_path(*arguments, run_name="__main__")
            gymnasium.registry.pop("Tower-v0")
            assert "scores -117.7" in capsys.readouterr().out
        elif program == "evosearch":
            ran = run_cli(capsys, *arguments)
            assert ran.status == 0, f"{line}\n{ran.err}"
            printed.append(ran.out)
        else:
            subprocess.run([program, *arguments], check=True)
        if "repeats=5" in arguments:
            refuses_the_wrong_port(capsys, arguments)

    _, in_python, compiled, _, _, _, evaluated, _, _ = printed
    assert "gymnasium back end" in in_python
    assert "compiled back end" in compiled
    assert re.search(r"is_success [\d.]+ \(95% interval", compiled)
    assert "is_success" in (home / "tower.html").read_text()
    scores = json.loads(evaluated)
    assert scores["low"] > -117.7
    assert 0 <= scores["metrics"]["is_success"]["mean"] <= 1
    assert find_study(store, "tower") is None

    # A new process, which has never seen the user's modules or data.
    winner, (python,) = artifacts.read_result(Path("handover")), blocks("python")
    command = f"from evosearch.cli.main import main; assert main({shlex.split(last)[1:]}) == 0\n"
    colleague = subprocess.run(
        [sys.executable, "-c", command + python], capture_output=True, text=True, check=False
    )
    assert colleague.returncode == 0, colleague.stderr
    assert winner.policy.sha256 in colleague.stdout
    seen = {"level": np.float32([105]), "demand": [5], "hour": [5], "band": 0}
    assert int(colleague.stdout.split()[-1]) == to_module(winner.policy).act(seen, [1, 1, 0])
    assert [path.name for path in Path().iterdir()] == ["handover"]


def refuses_the_wrong_port(capsys, arguments):
    source = Path("port.py").read_text()
    Path("wrong_port.py").write_text(source.replace("cost = action[0] * ", "cost = "))
    ran = run_cli(capsys, *arguments, "env.compiled=wrong_port:make_task")
    assert ran.status != 0
    assert blocks("text")[0].removesuffix("  ...\n") in ran.err
