"""`env.metrics`, from an episode's last `info` to the store."""

import gymnasium
import numpy as np
import pytest

from evosearch.config.compose import Recipe
from evosearch.core.seeds import EpisodeSet, episode_seeds, reset_seed
from evosearch.errors import UserError
from evosearch.tracking import artifacts, metrics
from evosearch.training import experiment


class Race(gymnasium.Env):
    """Only its last info has the metrics. Its length and `odd` follow from the seed."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Box(0, 1)

    def __init__(self, extra=None):
        self.extra = extra or {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.odd, self.left, self.distance = seed % 2 == 1, 2 + seed % 7, 0.0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = -abs(float(action[0]) - 0.7)
        self.left, self.distance = self.left - 1, self.distance + reward
        last = {"odd": np.bool_(self.odd), "distance": np.array([self.distance]), **self.extra}
        last["if_odd"] = 3 if self.odd else None
        return np.zeros(1, np.float32), reward, not self.left, False, {} if self.left else last


def settings_for(**changes):
    env = {
        "env.factory": Race,
        "env.max_episode_steps": 500,
        "env.metrics": ["odd", "distance", "if_odd"],
    }
    sizes = {"budget.steps": 1500, "validation.episodes": 7, "test.episodes": 9, "workers": 1}
    return Recipe(values=env | sizes | {"policy": "linear", "repeats": 2} | changes).settings()


def test_metrics_are_those_of_the_kept_policy_and_reach_the_store(tmp_path):
    """The budget is so small that validation episodes are rationed."""
    result = experiment.run(settings_for())
    for repeat in result.repeats:
        for episodes, count, means, mean_return in [
            (EpisodeSet.VALIDATION, 7, repeat.validation_metrics, repeat.validation_return),
            (EpisodeSet.TEST, 9, repeat.test_metrics, repeat.test_return),
        ]:
            odd = np.mean([reset_seed(s) % 2 for s in episode_seeds(repeat.seed, episodes, count)])
            assert means == pytest.approx({"odd": odd, "distance": mean_return, "if_odd": 3})
    logged = metrics.finals(result)
    assert logged["validation/distance"] == pytest.approx(result.validation_return)
    assert logged["test/distance"] == pytest.approx(logged["test/return"])
    assert logged["test/saved_distance"] == pytest.approx(logged["test/saved_return"])
    artifacts.write_result(result, tmp_path)
    assert artifacts.read_result(tmp_path).test_values("distance") == pytest.approx(
        result.test_returns
    )

    plain = experiment.run(settings_for(**{"env.metrics": []}))
    assert plain.policy.sha256 == result.policy.sha256


def test_a_checkpoint_restores_them(tmp_path):
    first, again = (experiment.run(settings_for(), checkpoints=tmp_path) for _ in range(2))
    assert first.validation_metrics == again.validation_metrics != {}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env.metrics": ["od"]}, r"no key 'od' \(its keys are \['odd', 'distance', 'if_odd'\]"),
        ({"env.max_episode_steps": 1}, "also when the time limit ends the episode"),
        ({"env.metrics": ["x"], "env.kwargs.extra": {"x": "1"}}, "should be one number"),
        ({"env.metrics": ["x"], "env.kwargs.extra": {"x": [1, 2]}}, "should be one number"),
        ({"env.factory": None, "env.id": "CartPole-v1"}, r"its keys are \[\]"),
        ({"env.metrics": ["return"]}, "evosearch uses the name 'return'"),
        ({"env.metrics": ["../x"]}, "cannot name a metric"),
        ({"env.metrics": ["odd", "odd"]}, "twice"),
    ],
)
def test_a_metric_that_cannot_be_read_is_refused_before_training(changes, message):
    with pytest.raises(UserError, match=message):
        experiment.check(settings_for(**changes))
