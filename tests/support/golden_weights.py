"""Short trainings whose weights are on record. Running this file records them again."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np

from evosearch.config.compose import compose
from evosearch.core.machine import cpu_name
from evosearch.core.numerics import numerics_version
from evosearch.settings.stock import stock_task
from evosearch.training import experiment

FILE = Path(__file__).with_suffix(".json")

# Few generations of short episodes, so that another CPU's rounding has no time to grow.
_SHORT = (
    *("budget.generations=8", "switchover=0.3", "de.population_size=8", "nes.population_size=8"),
    *("env.max_episode_steps=100", "validation.episodes=2", "validation.keep=last", "workers=1"),
)
# As a config of evosearch 0.1 has them. It lacks the keys that are dropped here.
_AS_RELEASED = (
    *("l2_decay=0.08", "de.sigma=1", "nes.sigma=0.3", "nes.starts=2"),
    *("nes.final_sigma_share=0.3", "nes.final_rate_share=0.1"),
    *(
        "~restarts",
        "~budget.strict",
        "~train.sharpness",
        "~train.bias_scale",
        "~train.action_scale",
        "~train.scale_choices",
    ),
    *("~nes.momentum", "~nes.rank_share", "~nes.race_share", "train.wrappers=[]"),
)
_RATES = {"nes": 0.2, "es": 0.5, "snes": 1, "pgpe": 0.08, "ars": 0.05, "cmaes": 1}
_TODAY = "defaults:"
_AS_RECORDED = "train.action_scale=0.3", "nes.race_share=0.5"  # defaults that have since changed
_TASKS = (
    *("acrobot", "cartpole", "lunar_lander", "lunar_lander_continuous", "mountain_car"),
    *("mountain_car_continuous", "pendulum", "bipedal_walker", "bipedal_walker_hardcore"),
)
_EXPLORERS = "rand1bin best2bin rand2bin currenttobest1bin randtobest1bin shade textbook"
CASES = (
    *(f"env={task}" for task in _TASKS),
    *(f"env=pendulum de={name}" for name in _EXPLORERS.split()),
    *(f"env=pendulum nes={name}" for name in ("es", "snes", "pgpe", "ars")),
    # From the second generation on, it samples along eigenvectors that rounding can turn.
    "env=pendulum nes=cmaes switchover=0 nes.starts=1 budget.generations=1",
    "env=cartpole backend=gymnasium",
    "env=cartpole policy=gru",
    "env.id=Blackjack-v1",
    *(f"{_TODAY} env={task}" for task in ("pendulum", "mountain_car")),
    f"{_TODAY} env=pendulum nes.optimizer=clipup nes.rank_share=0.4",
)


def platform():
    """All that a result's last bits depend on, apart from evosearch."""
    libraries = ("numpy", "numba", "torch", "cmaes", "gymnasium")
    return ", ".join([cpu_name(), *(f"{name} {version(name)}" for name in libraries)])


def settings_of(case):
    if case.startswith(_TODAY):
        return compose(*_SHORT, *_AS_RECORDED, *case.split()[1:])
    settings = compose(*_SHORT, *_AS_RELEASED, *case.split())
    episodes = 5 if "textbook" in case else 2
    rate = _RATES[settings.nes.name]
    return settings.replace({"de.episodes": episodes, "nes.learning_rate": rate})


def measure(case):
    settings = settings_of(case)
    policy = experiment.run(settings, test=False).policy
    normaliser = policy.normaliser
    numbers = np.concatenate([policy.weights, normaliser.mean, 1 / normaliser.scale], dtype=float)
    waves = np.cos(np.outer([1, 2, 3], np.arange(numbers.size)))
    return {
        "numerics version": numerics_version(stock_task(settings)),
        "sha256": policy.sha256,
        "projections": [round(float(x), 6) for x in waves @ numbers],
    }


def recorded():
    return json.loads(FILE.read_text())


def has_changed(then, now, *, exactly):
    if exactly:
        return then["sha256"] != now["sha256"]
    return not np.allclose(then["projections"], now["projections"], rtol=1e-3, atol=1e-3)


def record():
    before = recorded() if FILE.exists() else {"platform": None, "cases": {}}
    cases = {case: measure(case) for case in CASES}
    for case, now in cases.items():
        then = before["cases"].get(case)
        is_same_version = then and then["numerics version"] == now["numerics version"]
        if is_same_version and has_changed(then, now, exactly=before["platform"] == platform()):
            raise SystemExit(f"{case} has other weights. Raise its numerics version first.")
    FILE.write_text(json.dumps({"platform": platform(), "cases": cases}, indent=1) + "\n")


if __name__ == "__main__":
    record()
