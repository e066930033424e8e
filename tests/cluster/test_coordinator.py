"""Slots, leases and transactions, on each kind of storage. Silence is timed on a made-up clock."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import count
from types import SimpleNamespace

import optuna
import pytest
from tiny_studies import TINY

from evosearch.cluster.coordinator import Coordinator, LeaseLostError, Node
from evosearch.cluster.storage import open_storage
from evosearch.cluster.trial_store import TrialStore
from evosearch.config.compose import Recipe
from evosearch.results.records import JobStatus
from evosearch.sweeps.context import retry_failures
from evosearch.sweeps.plan import make_plan
from evosearch.sweeps.trial_queue import TrialQueue
from evosearch.tracking.store import Store, StoreError

LEASE = 60
JOB = JobStatus("job", "run")


@pytest.fixture(params=["journal", "sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/s.db" if request.param == "sqlite" else str(tmp_path / "s.log")


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def join(tmp_path, clock):
    with ExitStack() as storages:

        def join(location, host, **options):
            storage = storages.enter_context(closing(open_storage(location, **options)))
            me = Node(LEASE, cores=1, size=1, host=host)
            node = Coordinator(TrialStore(storage, "s"), tmp_path, me, lambda: clock.now)
            node.transaction(partial(node.update, has_joined=True))
            return node

        yield join


def wait(clock, node, seconds):
    for _ in range(seconds // 10):
        clock.now += 10
        node.refresh()


def take(node, job=JOB):
    return node.transaction(partial(node.take, job))


def queue_for(node, trials):
    recipe = Recipe(("search=hybrid", *TINY, "search.sampler=random", f"search.trials={trials}"))
    return TrialQueue(make_plan(Store(create=False), recipe), node)


def in_optuna(node):
    return optuna.load_study(study_name="s", storage=node.record.storage.optuna).trials


def test_a_silent_nodes_trial_is_retried_and_its_late_result_discarded(location, join, clock):
    slow, other = join(location, "a"), join(location, "b")
    job = next(queue_for(slow, 1).jobs())
    jobs = queue_for(other, 1).jobs()
    assert next(jobs) is None
    wait(clock, other, LEASE - 10)
    assert next(jobs) is None
    wait(clock, other, 10)
    retry = next(jobs)
    assert (retry.status, retry.settings) == (job.status, job.settings)

    with pytest.raises(LeaseLostError):
        slow.transaction(partial(slow.release, replace(job.status, state="failed", reason="late")))
    with pytest.raises(LeaseLostError):
        slow.transaction(slow.release_all)
    (trial,) = in_optuna(other)
    recorded = trial.user_attrs["job"]
    assert (trial.state.name, recorded["reason"], recorded["attempts"]) == ("RUNNING", None, 2)


def test_a_beat_renews_the_lease_and_a_pause_of_ones_own_expires_none(location, join, clock):
    first, second = join(location, "a"), join(location, "b")
    for _ in range(3):
        wait(clock, second, LEASE - 10)
        first.beat()
    clock.now += 100 * LEASE
    second.refresh()
    second.refresh()
    assert [node.host for node in second.others] == ["a"]


def test_a_death_on_this_machine_is_seen_at_once(tmp_path, join):
    first, second = (join(str(tmp_path / "s.log"), "here") for _ in range(2))
    with first.alive():
        assert take(first)
        assert not take(second)
    assert take(second)


def test_a_failure_lasts_until_a_new_command(location, join):
    first, second = join(location, "a"), join(location, "b")
    assert take(first)
    first.transaction(partial(first.release, replace(JOB, state="failed", reason="why")))
    assert not take(second)
    assert second.record.job("job").reason == "why"
    second.transaction(partial(retry_failures, second.record))
    assert take(first)


def test_nodes_that_race_make_exactly_the_total(location, join):
    nodes = [join(location, host) for host in "abcd"]

    def claim(queue):
        names, jobs = [], queue.jobs()
        while job := next(jobs):
            names.append(job.status.name)
        return names

    with ThreadPoolExecutor(4) as threads:
        claims = threads.map(claim, [queue_for(node, 25) for node in nodes])
        names = [name for names in claims for name in names]
    assert sorted(names) == sorted(f"trial {number}" for number in range(25))
    nodes[0].refresh()
    assert len({trial.key for trial in nodes[0].record.trials}) == len(in_optuna(nodes[0])) == 25


@pytest.mark.parametrize("seed", range(5))
def test_no_job_is_ever_held_twice_whoever_falls_silent(tmp_path, join, clock, seed):
    chance, location = random.Random(seed), str(tmp_path / "s.log")
    nodes, losses = [join(location, host) for host in "abc"], 0
    for _ in range(60):
        index, job = chance.randrange(3), JobStatus(chance.choice("xy"), "run")
        node = nodes[index]
        try:
            wait(clock, node, chance.choice([10, 10, LEASE]))
            if job.name in node.me.jobs:
                node.transaction(partial(node.release, job))
            elif take(node, job):
                for rival in nodes:
                    if rival is not node and job.name in rival.me.jobs:
                        with pytest.raises(LeaseLostError):
                            rival.refresh()
        except LeaseLostError:
            nodes[index], losses = join(location, "abc"[index]), losses + 1
    assert losses


def test_optunas_writes_still_go_through_our_transaction(tmp_path, join):
    """If this fails, Optuna has changed the internals that cluster/storage.py uses."""
    node = join(f"sqlite:///{tmp_path}/s.db", "a")

    def take_then_fail():
        queue_for(node, 1).take(may_create=True)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        node.transaction(take_then_fail)
    node.refresh()
    assert in_optuna(node) == node.record.trials == node.me.jobs == []


def test_a_transaction_that_a_restart_cuts_leaves_nothing(database_server, postgres_url, join):
    node, attempts = join(postgres_url, "a"), []
    queue = queue_for(node, 5)

    def take_as_the_server_crashes():
        attempts.append(job := queue.take(may_create=True))
        if len(attempts) == 1:
            database_server.stop()
            database_server.start()
        return job

    assert node.transaction(take_as_the_server_crashes).status.name == "trial 0"
    assert (len(attempts), len(in_optuna(node)), len(node.me.jobs)) == (2, 1, 1)


def test_a_server_that_stays_away_is_named(database_server, postgres_url, join):
    node = join(postgres_url, "a", clock=count(1, 100).__next__)
    database_server.stop()
    try:
        with pytest.raises(StoreError, match=r"search\.storage=postgresql://lab:\*\*\*@"):
            node.refresh()
    finally:
        database_server.start()
