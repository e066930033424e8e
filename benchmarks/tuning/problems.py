"""The tuning problems. Every setting is literal, so that later defaults do not move them."""

from dataclasses import dataclass, field

START = {
    **{"policy": "mlp", "policy.hidden": [16], "policy.activation": "tanh"},
    **{"switchover": 0.1, "l2_decay": 0.08, "train.normalise": True, "validation.episodes": 64},
    **{"de": "best1bin", "de.mutation_factor": 0.5, "de.crossover_probability": 0.5},
    **{"de.population_size": 32, "de.episodes": 2, "de.sigma": 1.0, "de.rescore": True},
    **{"nes": "nes", "nes.sigma": 0.3, "nes.learning_rate": 0.2, "nes.population_size": 96},
    **{"nes.final_sigma_share": 0.3, "nes.final_rate_share": 0.1, "nes.episodes": 1},
    **{"nes.starts": 2, "workers": 1, "repeats": 1},
}
NEWER_KEYS = {  # with the values that evosearch 0.1 behaves by
    **{"restarts": False, "train.sharpness": 1, "train.bias_scale": 1, "train.action_scale": 1},
    **{"nes.optimizer": "adam", "nes.momentum": 0.9, "nes.rank_share": 1},
    **{"nes.race_share": 0.5, "train.scale_choices": False},
}
FOUR = {
    "switchover": "interval(0,1)",
    "de.mutation_factor": "interval(0.2,1.0)",
    "de.crossover_probability": "tag(log,interval(0.02,0.9))",
    "l2_decay": "tag(log,interval(1e-4,0.2))",
}
EIGHT = FOUR | {
    "de.population_size": "tag(log,int(interval(16,256)))",
    "nes.population_size": "range(32,513,32)",
    "nes.sigma": "tag(log,interval(0.02,0.6))",
    "nes.learning_rate": "tag(log,interval(0.01,0.3))",
}
MIXED = {
    "switchover": "interval(0,1)",
    "de.population_size": "tag(log,int(interval(8,128)))",
    "nes.population_size": "range(8,129,8)",
    "nes.sigma": "tag(log,interval(0.02,1.0))",
    "nes.starts": "choice(1,2,4)",
    "policy.activation": "choice(tanh,relu)",
}


@dataclass(frozen=True)
class Problem:
    env: str
    steps: int
    space: dict
    changes: dict = field(default_factory=dict)
    is_held_out: bool = False
    """Whether it was kept aside until the design of our search was frozen."""

    @property
    def name(self):
        return f"{self.env}-{self.steps // 1000}k-{len(self.space)}"

    @property
    def start(self):
        return START | NEWER_KEYS | {"env": self.env, "budget.steps": self.steps} | self.changes


PROBLEMS = {
    problem.name: problem
    for problem in (
        Problem("pendulum", 2_000_000, EIGHT),
        Problem("pendulum", 4_000_000, FOUR),
        Problem("acrobot", 300_000, EIGHT),
        Problem("mountain_car", 1_000_000, FOUR),
        Problem("mountain_car_continuous", 1_000_000, EIGHT),
        Problem("lunar_lander", 1_000_000, EIGHT),
        Problem("lunar_lander_continuous", 500_000, EIGHT, is_held_out=True),
        Problem("cartpole", 30_000, MIXED, {"validation.episodes": 4}, is_held_out=True),
    )
}
