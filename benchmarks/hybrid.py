"""Whether the hybrid beats DE alone and NES alone, when each is tuned with equal steps.

python benchmarks/hybrid.py FOLDER [workers=2 ...] [--tiny] [--tasks cartpole acrobot]

Each method gets one study over all the tasks. Its winner then trains on held-out seeds of each, and
is tested in Gymnasium. The tables and figures go to FOLDER/paper. The same command resumes.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

# Each preset with its steps for one training. A further compiled task needs only a line here.
TASKS = {
    "cartpole": 100_000,
    "acrobot": 2_000_000,
    "mountain_car": 2_000_000,
    "mountain_car_continuous": 2_000_000,
    "pendulum": 8_000_000,
    "lunar_lander": 2_000_000,
    "lunar_lander_continuous": 2_000_000,
    "bipedal_walker": 1_000_000,
    "bipedal_walker_hardcore": 1_000_000,
    "frozen_lake": 100_000,
}
# It pays only at its goal, so its rewards are flat.
FROZEN_LAKE = "env: {name: frozen_lake, id: FrozenLake-v1, kwargs: {is_slippery: false}}"
METHODS = {
    "hybrid": (
        "search=hybrid",
        # Fixing the default too keeps DE alone and NES alone out of this study's trials.
        *("switchover=0.1", "switchover=interval(0.05,0.55)"),
        "nes.sigma=tag(log,interval(0.02,1.5))",
        "nes.learning_rate=tag(log,interval(0.01,0.6))",
    ),
    "de_alone": ("search=de",),
    "nes_alone": ("search=nes",),
}
TRIALS, SEEDS, TEST_EPISODES = 20, 10, 20
HELD_OUT_SEED = 20_270_105  # Retuning after its scores were seen takes a new one.


def write_presets(folder, tasks, tiny):
    """Each task under a new name, since a file of ours may not hide a built-in one."""
    (folder / "conf/env").mkdir(parents=True, exist_ok=True)
    for task in tasks:
        env = FROZEN_LAKE if task == "frozen_lake" else f"defaults: [{task}, _self_]"
        steps = 20_000 if tiny else TASKS[task]
        text = f"# @package _global_\n{env}\nbudget: {{steps: {steps}}}\n"
        (folder / f"conf/env/{task}_short.yaml").write_text(text)
    return ",".join(f"{task}_short" for task in tasks)


def evosearch(folder, *arguments):
    command = [sys.executable, "-m", "evosearch", *arguments]
    out = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(out, flush=True)
    return out


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--tiny", action="store_true", help="only show that it runs")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options = parser.parse_intermixed_args()
    trials, seeds, episodes = (2, 2, 2) if options.tiny else (TRIALS, SEEDS, TEST_EPISODES)
    folder, envs = options.folder, write_presets(options.folder, options.tasks, options.tiny)
    sweep = "--config-dir=conf", "-m", f"test.episodes={episodes}", *options.overrides
    for method, space in METHODS.items():
        evosearch(
            folder, *sweep, *space, f"search.envs=[{envs}]", f"search.trials={trials}",
            "search.trial_share=1", "search.final_repeats=5",
            f"search.save=conf/experiment/{method}.yaml",
        )  # fmt: skip
    held_out = f"repeats={seeds}", f"seed={HELD_OUT_SEED}"
    out = evosearch(folder, *sweep, f"experiment={','.join(METHODS)}", f"env={envs}", *held_out)
    evosearch(folder, "export", re.search(r"^REF (\w+)", out, re.MULTILINE)[1], "paper")


if __name__ == "__main__":
    main()
