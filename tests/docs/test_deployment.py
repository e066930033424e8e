"""The reader of policy files that docs/deployment.md gives, against the policies themselves."""

import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, flatten
from stored_results import random_policy

from evosearch.config.compose import compose
from evosearch.policies.torch_policy import to_module

PAGE = (Path(__file__).parents[2] / "docs/deployment.md").read_text()


@pytest.mark.parametrize("keys", ["policy=linear", "policy.hidden=[5,3]", "policy.activation=relu"])
def test_the_file_can_be_run_as_the_page_says(keys, tmp_path):
    (source,), page = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), {}
    exec(source, page)
    space = Dict(place=Box(-np.inf, np.inf, (2, 2)), kind=Discrete(3), seed=0)
    saved = random_policy(compose(keys), space, Discrete(6, start=2))
    saved.write(tmp_path / "policy")
    policy, rng = to_module(saved), np.random.default_rng(0)
    for _ in range(50):
        seen, mask = space.sample(), rng.permutation([1, 1, 1, 0, 0, 0])
        assert page["act"](tmp_path / "policy", flatten(space, seen), mask) == policy.act(
            seen, mask
        )
