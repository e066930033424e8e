"""The trainer, driven by a made-up back end whose returns are known."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

from evosearch.config.compose import compose
from evosearch.core.seeds import EpisodeSet, episode_seeds
from evosearch.errors import UserError
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Moments, Normaliser
from evosearch.rollout.request import Outcome
from evosearch.strategies.catalogue import unused_keys
from evosearch.training.batching import RequestBatcher
from evosearch.training.replay import ReplayLog
from evosearch.training.trainer import Training

SMALL = {
    "de.population_size": 8,
    "nes.population_size": 8,
    "nes.starts": 2,
    "nes.momentum": 0.9,
    "nes.rank_share": 0.5,
    "nes.race_share": 0.5,
    "l2_decay": 0.06,
    "nes.sigma": 0.3,
    "train.bias_scale": 1,
    "train.action_scale": 1,
    "restarts": False,
    "validation.episodes": 4,
    "budget.steps": 8000,
    "switchover": 0.4,
}
LENGTH = 10


def bowl(weights):
    return -((weights - 0.5) ** 2).sum(axis=1, dtype=float)


class Stopped(Exception):
    pass


class MadeUp:
    def __init__(self, reward=bowl, lasts=None):
        self.reward, self.lasts, self.requests = reward, lasts, []

    def run(self, requests):
        (request,) = requests
        if len(self.requests) == self.lasts:
            raise Stopped
        self.requests.append(request)
        lengths = np.full(len(request.seeds), min(LENGTH, request.max_steps))
        seen = request.seeds[:, np.newaxis] % [7.0, 11.0]
        moments = Moments(len(seen), seen.sum(axis=0), (seen**2).sum(axis=0))
        returns = self.reward(request.weights[request.members]) + request.seeds % 5 / 100
        return [Outcome(returns, lengths, moments if request.measure else None)]

    def of(self, episodes):
        return [request for request in self.requests if request.seeds[0] >> 60 == episodes]


def train(changes=(), driver=None, path=None, start=None):
    settings = compose("policy=linear").replace(SMALL | dict(changes))
    network = build_network(settings.policy, Box(-1, 1, (2,)), Box(-1, 1, (1,)), 0)
    training = Training(settings, network, LENGTH, 1, start, lambda point, share: None)
    alone = RequestBatcher(driver or MadeUp())
    alone.add("only", ReplayLog(path).keep(training.run()))
    while not (ended := alone.step()):
        pass
    return training, ended["only"]


@given(st.integers(1, 30), st.integers(0, 10), st.integers(1, 5))
def test_a_budget_of_generations_is_split_at_the_switchover(generations, tenths, starts):
    changes = {"budget.generations": generations, "switchover": tenths / 10, "nes.starts": starts}
    phases = [point.phase for point in train(changes)[0].evolution.curve]
    de = -(-generations * tenths // 10)
    nes = max(generations - de, 1) if tenths < 10 else 0
    assert phases == ["de"] * de + ["nes"] * nes


def test_every_step_counts_and_a_phase_ends_at_the_first_generation_past_its_share():
    driver = MadeUp()
    training, _ = train(driver=driver)
    assert training.budget.steps == sum(LENGTH * len(request.seeds) for request in driver.requests)
    for phase, share in ("de", 3200), ("nes", 8000):
        *_, before, last = (
            point.steps for point in training.evolution.curve if point.phase == phase
        )
        assert before < share <= last


def test_the_policy_is_chosen_on_full_length_validation_episodes_that_never_train():
    driver = MadeUp()
    training, chosen = train({"train.max_episode_steps": 3}, driver)
    validations = driver.of(EpisodeSet.VALIDATION)
    assert {request.max_steps for request in driver.of(EpisodeSet.TRAIN)} == {3}
    assert {request.max_steps for request in validations} == {LENGTH}
    assert not driver.of(EpisodeSet.TEST)
    assert bowl(chosen.weights[np.newaxis]) == max(bowl(r.weights) for r in validations)
    scores = [point.validation_return for point in training.evolution.curve]
    assert chosen.validation_return == max(score for score in scores if score is not None)


def test_keep_last_takes_the_final_policy():
    driver = MadeUp()
    _, chosen = train({"validation.keep": "last"}, driver)
    assert (chosen.weights == driver.requests[-1].weights[0]).all()


def test_training_episodes_are_never_reused():
    driver = MadeUp()
    train(driver=driver)
    seeds = [seed for request in driver.of(EpisodeSet.TRAIN) for seed in set(request.seeds)]
    assert len(seeds) == len(set(seeds))


@pytest.mark.parametrize(("switchover", "moves"), [(1, False), (0, True)])
def test_the_normaliser_stands_still_under_de_and_follows_nes(switchover, moves):
    driver = MadeUp()
    train({"switchover": switchover}, driver)
    assert (
        len({request.normaliser.mean.tobytes() for request in driver.requests[1:]}) > 1
    ) == moves


def test_a_second_start_rescues_a_run_from_des_local_optimum():
    def plateau_and_far_peak(weights):
        """DE's wide population finds the plateau; only a climb from the origin finds the peak."""
        distance = np.linalg.norm(weights - 0.2, axis=1)
        return np.where(distance < 1.5, 2 - 6 * distance, 0.0)

    changes = {"de.sigma": 50, "de.l2_decay": 0, "nes.l2_decay": 0, "nes.sigma": 0.1}
    alone, raced = (
        train(changes | {"nes.starts": starts}, MadeUp(plateau_and_far_peak))[1]
        for starts in (1, 2)
    )
    assert alone.validation_return < 0.1
    assert raced.validation_return > 1.5


@pytest.mark.parametrize("switchover", [0, 1])
def test_a_warm_start_keeps_its_normaliser_and_never_ends_below_its_start(switchover):
    start = np.full(3, 0.5, np.float32), Normaliser(*np.full((2, 2), 3, np.float32))
    _, chosen = train({"budget.generations": 3, "switchover": switchover}, start=start)
    assert chosen.normaliser is start[1]
    assert (chosen.weights == start[0]).all()


def test_rewards_that_are_always_nan_are_an_error():
    with pytest.raises(UserError, match="NaN"):
        train(driver=MadeUp(lambda weights: np.full(len(weights), np.nan)))


@given(lasts=st.integers(1, 70), torn=st.integers(0, 40))
def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path_factory, lasts, torn):
    path, whole, rest = tmp_path_factory.mktemp("run") / "journal", MadeUp(), MadeUp()
    unbroken, expected = train(driver=whole)
    with pytest.raises(Stopped):
        train(driver=MadeUp(lasts=lasts), path=path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size - torn])

    resumed, chosen = train(driver=rest, path=path)
    assert chosen.weights.tobytes() == expected.weights.tobytes()
    assert resumed.evolution.curve == unbroken.evolution.curve
    assert len(rest.requests) == len(whole.requests) - lasts + (torn > 0)
    assert train(driver=MadeUp(lasts=0), path=path)[0].evolution.curve == unbroken.evolution.curve


def test_the_checkpoint_of_other_settings_is_not_used(tmp_path):
    train(path=tmp_path / "journal")
    other = {"de.mutation_factor": 0.9}
    assert (
        train(other, path=tmp_path / "journal")[0].evolution.curve
        == train(other)[0].evolution.curve
    )


@pytest.mark.parametrize(
    "changes",
    [{"switchover": 0}, {"switchover": 1}, {"de.name": "shade", "nes.name": "pgpe"}]
    + [{"nes.name": name, "de.l2_decay": 0.1} for name in ("es", "snes", "ars", "cmaes")],
)
def test_a_key_is_called_unused_exactly_when_it_changes_nothing(changes):
    changes = changes | {"budget.generations": 10}
    unused = unused_keys(compose().replace(changes))
    keys = ["l2_decay", "de.mutation_factor", "de.crossover_probability", "de.sigma", "nes.sigma"]
    keys += ["nes.learning_rate", "nes.final_sigma_share", "nes.final_rate_share"]
    keys += ["nes.momentum", "nes.rank_share"]
    curve = train(changes)[0].evolution.curve
    for key in keys:
        assert (train(changes | {key: 0.77})[0].evolution.curve == curve) == (key in unused), key


@given(st.integers(0, 2**48), st.integers(1, 50))
def test_more_episodes_extend_the_same_sequence(seed, count):
    longer = episode_seeds(seed, EpisodeSet.TEST, count + 5)
    assert (episode_seeds(seed, EpisodeSet.TEST, count) == longer[:count]).all()


def test_the_normaliser_standardises_what_varies_and_leaves_constants_alone():
    seen = np.random.default_rng(0).normal([5, -300, 0.1], [1e-3, 40, 0], (1000, 3))
    normaliser = Moments(1000, seen.sum(axis=0), (seen**2).sum(axis=0)).normaliser()
    assert normaliser.mean == pytest.approx(seen.mean(axis=0))
    assert normaliser.scale == pytest.approx([*1 / seen.std(axis=0)[:2], 1], rel=1e-4)


@pytest.mark.parametrize("spoilt", [1, 3])
def test_a_nan_observation_stays_out_of_the_normaliser(spoilt, caplog):
    class Glitching(MadeUp):
        def run(self, requests):
            (outcome,) = super().run(requests)
            if outcome.moments and sum(request.measure for request in self.requests) == spoilt:
                outcome.moments.total[0] = outcome.moments.squares[0] = np.nan
            return [outcome]

    _, chosen = train({"validation.keep": "last"}, Glitching())
    assert (chosen.normaliser.mean > 0).all()
    assert caplog.text.count("NaN or infinite observation") == 1
