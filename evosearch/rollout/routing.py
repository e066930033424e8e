"""One driver for sets of episodes that are played on different envs."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from evosearch.core.seeds import EpisodeSet
from evosearch.rollout.request import Driver, Outcome, Request


class RoutingDriver:
    """Gives each request to the driver of its set, and owns those drivers.

    Drivers that `take_turns` are closed before another plays, so they must open again by
    themselves, as Gymnasium's does.
    """

    def __init__(self, drivers: Mapping[EpisodeSet, Driver], *, take_turns: bool) -> None:
        self._drivers, self._take_turns = drivers, take_turns

    def run(self, requests: Sequence[Request]) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        for episodes, driver in self._drivers.items():
            its = {i: r for i, r in enumerate(requests) if r.episode_set is episodes}
            if its:
                if self._take_turns:
                    self._close(but=driver)
                outcomes.update(zip(its, driver.run(list(its.values())), strict=True))
        return [outcomes[index] for index in range(len(requests))]

    def close(self) -> None:
        self._close(but=None)

    def _close(self, but: Driver | None) -> None:
        with ExitStack() as closing:
            for driver in self._drivers.values():
                if driver is not but:
                    closing.callback(driver.close)
