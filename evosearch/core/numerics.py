"""Versions of the arithmetic that turns settings into weights.

Studies and checkpoints never carry over from one version to another. After a change that gives
other weights for the same settings, raise the narrowest number below that covers it, and record
the new weights with `python tests/support/golden_weights.py`.
"""

TRAINER = 1
"""Covers what every run shares: the trainer, the strategies and the networks."""

REVISIONS = {
    "Acrobot-v1": 0,
    "BipedalWalker-v3": 3,
    "BipedalWalkerHardcore-v3": 3,
    "CartPole-v1": 0,
    "LunarLander-v3": 0,
    "LunarLanderContinuous-v3": 0,
    "MountainCar-v0": 0,
    "MountainCarContinuous-v0": 0,
    "Pendulum-v1": 0,
    None: 2,
}
"""Each covers one compiled task. None stands for every run that is no `stock_task`."""


def numerics_version(env_id: str | None) -> int | str:
    revision = REVISIONS.get(env_id, REVISIONS[None])
    return f"{TRAINER}.{revision}" if revision else TRAINER
