"""Stored LunarLander policies, so that fidelity is measured alike whatever the trainer does.

`python tests/support/lander_policies.py` trains them again, on the compiled simulator alone.
"""

from itertools import product
from pathlib import Path

import numpy as np

from evosearch.config.compose import compose
from evosearch.policies.normaliser import Normaliser
from evosearch.training import experiment

FILE = Path(__file__).with_suffix(".npz")
VARIANTS = {
    f"{'continuous' if continuous else 'discrete'}{'-wind' if wind else ''}": {
        "continuous": continuous,
        "enable_wind": wind,
    }
    for continuous, wind in product((False, True), repeat=2)
}


def settings_for(kwargs):
    overrides = [f"+env.kwargs.{name}={value}" for name, value in kwargs.items()]
    return compose("backend=compiled", "workers=1", "policy.hidden=[16]", *overrides)


def load(variant, kind):
    """(weights, normaliser) pairs. `kind` is "trained" or "half-trained"."""
    with np.load(FILE) as stored:
        rows = stored[f"{variant} {kind}"].astype(np.float32)
    return [(row[16:], Normaliser(row[:8], row[8:16])) for row in rows]


def _train(settings, changes):
    policy = experiment.run(settings.replace(changes), test=False).policy
    return np.concatenate([policy.normaliser.mean, policy.normaliser.scale, policy.weights])


def main():
    arrays = {}
    for variant, kwargs in VARIANTS.items():
        settings = settings_for(kwargs)
        best = _train(settings, {"budget.steps": 40_000_000, "repeats": 3})
        budgets = np.geomspace(200_000, 2_000_000, 100).astype(int).tolist()
        early = [_train(settings, {"budget.steps": n, "seed": i}) for i, n in enumerate(budgets)]
        arrays[f"{variant} trained"] = best[np.newaxis]
        arrays[f"{variant} half-trained"] = np.array(early, np.float16)
    np.savez_compressed(FILE, **arrays)


if __name__ == "__main__":
    main()
