"""Whether a user's copy of a built-in strategy trains the same weights at the same speed.

python benchmarks/own_strategy.py

CartPole has the cheapest steps, so any cost of the strategy shows most there.
"""

import inspect
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from evosearch.config.compose import compose
from evosearch.strategies import de, nes
from evosearch.training import experiment

ROUNDS = 9
SHARED = "env=cartpole", "budget.steps=5_000_000", "workers=1"


def train(*overrides):
    settings, started = compose(*SHARED, *overrides), time.process_time()
    result = experiment.run(settings, test=False)
    return time.process_time() - started, result.policy.sha256


def compare(phase, module, switchover):
    Path(f"copied_{phase}.py").write_text(inspect.getsource(module))
    alone, target = f"switchover={switchover}", f"{phase}._target_=copied_{phase}:{phase.upper()}"
    rounds = [(train(alone), train(alone, target)) for _ in range(ROUNDS)]
    (built_in, weights), (copied, its_weights) = map(min, zip(*rounds, strict=True))
    print(
        f"{phase}: built in {1000 * built_in:.0f} ms, copy {1000 * copied:.0f} ms of CPU time "
        f"(ratio {copied / built_in:.2f}), {'same' if weights == its_weights else 'OTHER'} weights"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        compare("de", de, 1)
        compare("nes", nes, 0)
