"""Drives trainings. Those that advance together share the driver's calls, which fills a GPU."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event

from evosearch.rollout.request import Driver, Outcome, Playing, Request

_Answer = Outcome | BaseException
_POLL_SECONDS = 0.1


class RequestBatcher[Key, T]:
    """It owns the driver. An error of the driver is raised inside the work that caused it."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._works: dict[Key, Playing[T]] = {}
        self._answers: dict[Key, _Answer] = {}

    def __len__(self) -> int:
        return len(self._works)

    def add(self, key: Key, work: Playing[T]) -> None:
        self._works[key] = work

    def step(self) -> dict[Key, T]:
        """Plays each work's next request, and gives the results of those that have ended."""
        requests, ended = {}, {}
        for key, work in self._works.items():
            try:
                requests[key] = _resume(work, self._answers.get(key))
            except StopIteration as end:
                ended[key] = end.value
        for key in ended:
            del self._works[key]
        self._answers = dict(zip(requests, self._play(list(requests.values())), strict=True))
        return ended

    def close(self) -> None:
        for work in self._works.values():
            work.close()
        self._driver.close()

    def _play(self, requests: list[Request]) -> Sequence[_Answer]:
        try:
            return self._driver.run(requests) if requests else []
        except (Exception, SystemExit) as error:  # an env may call sys.exit()
            if len(requests) == 1:
                return [error]
        return [answer for request in requests for answer in self._play([request])]


def finish_all[Key, T](
    batchers: Sequence[RequestBatcher[Key, T]], meanwhile: Callable[[], None]
) -> dict[Key, T]:
    """The first runs in this thread, which also calls `meanwhile`. Each other gets a thread."""
    ended: dict[Key, T] = {}
    stop = Event()

    def finish(
        batcher: RequestBatcher[Key, T], after_step: Callable[[], None] = lambda: None
    ) -> None:
        try:
            while batcher and not stop.is_set():
                ended.update(batcher.step())
                after_step()
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(len(batchers)) as threads:
        try:
            others = [threads.submit(finish, batcher) for batcher in batchers[1:]]
            finish(batchers[0], meanwhile)
            while wait(others, _POLL_SECONDS).not_done:
                meanwhile()
        finally:
            stop.set()
    for other in others:
        other.result()
    meanwhile()
    return ended


def _resume[T](work: Playing[T], answer: _Answer | None) -> Request:
    if answer is None:
        return next(work)
    return work.throw(answer) if isinstance(answer, BaseException) else work.send(answer)
