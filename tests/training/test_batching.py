import pytest

from evosearch.config.compose import compose
from evosearch.training import experiment
from evosearch.training.batching import RequestBatcher, finish_all

QUICK = "env=cartpole", "budget.steps=20000", "validation.episodes=4", "workers=1"


class Counting:
    """Refuses, as a task's fault would, every call that holds a request of `bad` members."""

    def __init__(self, driver, bad=None):
        self.driver, self.bad, self.calls = driver, bad, []

    def run(self, requests):
        self.calls.append(len(requests))
        if any(len(request.weights) == self.bad for request in requests):
            raise IndexError
        return self.driver.run(requests)


def survive(work):
    try:
        return (yield from work)
    except IndexError:
        return None


@pytest.mark.parametrize("bad", [None, 22])
def test_trainings_that_share_calls_end_as_they_would_alone(bad):
    settings = [compose(*QUICK, f"nes.population_size={size}") for size in (10, 22, 40)]
    experiments = [experiment.Experiment(each) for each in settings]
    driver = Counting(experiments[0].open_driver(), bad)
    together, ended = RequestBatcher(driver), {}
    for index, each in enumerate(experiments):
        together.add(index, survive(each.training(0)))
    while together:
        ended |= together.step()

    assert max(driver.calls) == 3
    assert [index for index in ended if ended[index] is None] == ([1] if bad else [])
    for index in (0, 2) if bad else (0, 1, 2):
        shared = experiments[index].result([ended[index]], test=False)
        assert shared.policy.sha256 == experiment.run(settings[index], test=False).policy.sha256


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_in_either_thread_stops_the_other(failing):
    endless = experiment.Experiment(compose(*QUICK, "budget.steps=1000000000000"))
    batchers = [
        RequestBatcher(Counting(endless.open_driver(), bad=16 if index == failing else None))
        for index in range(2)
    ]
    for index, batcher in enumerate(batchers):
        batcher.add(index, endless.training(index))
    with pytest.raises(IndexError):
        finish_all(batchers, lambda: None)
