"""The examples of docs/own-code.md, as they are written there."""

import re
import shlex
import sys
from pathlib import Path

import gymnasium

from evosearch.config.compose import compose
from evosearch.training import experiment

PAGE = (Path(__file__).parents[2] / "docs/own-code.md").read_text()


def test_the_examples_learn_to_fill_the_tank(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in re.findall(r"Save this as `(.+?)`.*?```python\n(.*?)```", PAGE, re.S):
        (tmp_path / name).write_text(source)
    commands = re.findall(r"^evosearch (.*)", PAGE, re.M)
    assert len(commands) == 3
    try:
        for command in commands:
            result = experiment.run(compose(*shlex.split(command), "workers=1"))
            assert result.test_return > -4  # an empty or a full tank scores -10
    finally:
        gymnasium.registry.pop("Tank-v0", None)
        for name in ("tank", "nets"):
            sys.modules.pop(name, None)
