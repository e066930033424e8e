"""Seats, leases and turns, on each kind of storage. Silence is counted on a made-up clock."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import optuna
import pytest
from tiny_studies import TINY

from evosearch.cluster import coordinator as team_module
from evosearch.cluster import storage as storage_module
from evosearch.cluster.coordinator import Ending, LeaseLostError, Team
from evosearch.cluster.storage import open_storage
from evosearch.config.compose import Recipe
from evosearch.execution.runner import Outcome
from evosearch.sweeps.plan import make_plan
from evosearch.sweeps.tuning import Tuning
from evosearch.tracking.store import Store, StoreError

LEASE = 60


@pytest.fixture(params=["journal", "sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/s.db" if request.param == "sqlite" else str(tmp_path / "s.log")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(team_module, "time", clock)
    return clock


@pytest.fixture
def seat(tmp_path):
    with ExitStack() as storages:

        def seat(location, host):
            storage = storages.enter_context(closing(open_storage(location, "s", ["maximize"])))
            team = Team(storage, tmp_path, LEASE, cores=1, size=1)
            team.me = replace(team.me, host=host)
            team.turn(lambda: (team.new_round(), team.change(parent="run")))
            return team

        yield seat


def wait(clock, team, seconds):
    for _ in range(seconds // 10):
        clock.now += 10
        team.look()


def tuning_for(team, trials):
    recipe = Recipe(("search=hybrid", *TINY, "search.sampler=random", f"search.trials={trials}"))
    return Tuning(make_plan(Store(create=False), recipe), team)


def in_optuna(team):
    return optuna.load_study(study_name="s", storage=team.storage.optuna).trials


def test_a_silent_members_trial_is_retried_and_its_late_result_discarded(location, seat, clock):
    slow, other = seat(location, "a"), seat(location, "b")
    theirs, ours = tuning_for(slow, 1), tuning_for(other, 1)
    job = next(theirs.jobs(lambda: True))
    jobs = ours.jobs(lambda: True)
    assert next(jobs) is None
    wait(clock, other, LEASE - 10)
    assert next(jobs) is None
    wait(clock, other, 10)
    retry = next(jobs)
    assert (retry.name, retry.settings, retry.is_new) == (job.name, job.settings, False)

    with pytest.raises(LeaseLostError):
        theirs.record(Outcome(job, "failed", reason="late"))
    with pytest.raises(LeaseLostError):
        slow.turn(theirs.suspend)
    (trial,) = in_optuna(other)
    assert (trial.state.name, "reason" in trial.user_attrs) == ("RUNNING", False)


def test_a_beat_renews_the_lease_and_a_pause_of_ones_own_expires_none(location, seat, clock):
    first, second = seat(location, "a"), seat(location, "b")
    for beat in range(3):
        wait(clock, second, LEASE - 10)
        first.storage.note("beat 0", str(beat))
    clock.now += 100 * LEASE
    second.look()
    second.look()
    assert [member.host for member in second.others] == ["a"]


def test_a_death_on_this_machine_is_seen_at_once(tmp_path, seat, clock):
    first, second = (seat(str(tmp_path / "s.log"), "here") for _ in range(2))
    with first.alive():
        assert first.take("job")
        second.look()
        assert not second.take("job")
    second.look()
    assert second.take("job")


def test_an_ending_lasts_until_a_new_command(location, seat):
    first, second = seat(location, "a"), seat(location, "b")
    ending = Ending("job", "failed", (1.5,), "why")
    assert first.take("job")
    first.turn(partial(first.release, "job", ending))
    second.look()
    assert (second.ending("job"), second.take("job")) == (ending, False)
    assert seat(location, "c").take("job")


def test_members_that_race_make_exactly_the_total(location, seat):
    tunings = [tuning_for(seat(location, host), 25) for host in "abcd"]

    def claim(tuning):
        names, jobs = [], tuning.jobs(lambda: True)
        while job := next(jobs):
            names.append(job.name)
        return names

    with ThreadPoolExecutor(4) as threads:
        names = [name for names in threads.map(claim, tunings) for name in names]
    assert sorted(names) == sorted(f"trial {number}" for number in range(25))
    trials = in_optuna(tunings[0]._team)
    assert len({str(trial.user_attrs["params"]) for trial in trials}) == len(trials) == 25


@pytest.mark.parametrize("seed", range(5))
def test_no_job_is_ever_held_twice_whoever_falls_silent(tmp_path, seat, clock, seed):
    chance, location = random.Random(seed), str(tmp_path / "s.log")
    members, losses = [seat(location, host) for host in "abc"], 0
    for _ in range(60):
        index, job = chance.randrange(3), chance.choice("xy")
        member = members[index]
        try:
            wait(clock, member, chance.choice([10, 10, LEASE]))
            if member.holds(job):
                member.turn(partial(member.release, job))
            elif member.take(job):
                for rival in members:
                    if rival is not member and rival.holds(job):
                        with pytest.raises(LeaseLostError):
                            rival.look()
        except LeaseLostError:
            members[index], losses = seat(location, "abc"[index]), losses + 1
    assert losses


def test_a_turn_that_a_restart_cuts_short_leaves_nothing(database_server, postgres_url, seat):
    team, attempts = seat(postgres_url, "a"), []
    tuning = tuning_for(team, 5)

    def take_as_the_server_crashes():
        attempts.append(job := tuning._take(wants_new=True))
        if len(attempts) == 1:
            database_server.stop()
            database_server.start()
        return job

    assert team.turn(take_as_the_server_crashes).name == "trial 0"
    assert (len(attempts), len(in_optuna(team)), len(team.me.jobs)) == (2, 1, 1)


def test_a_server_that_stays_away_is_named(database_server, postgres_url, seat, monkeypatch):
    team = seat(postgres_url, "a")
    monkeypatch.setattr(storage_module, "_PATIENCE_SECONDS", 0)
    database_server.stop()
    try:
        with pytest.raises(StoreError, match=r"search\.storage=postgresql://lab:\*\*\*@"):
            team.look()
    finally:
        database_server.start()
