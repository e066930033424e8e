"""Progress in a log and in a terminal, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from evosearch.config.compose import compose
from evosearch.reporting import progress
from evosearch.results.training import Point, Progress


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    return clock


def generation(number, share, repeat=0, validation=None):
    return Progress(repeat, share, Point(number, number * 1000, "nes", 9.0, 5.0, validation))


def test_a_night_of_training_leaves_a_short_plain_log(clock, capsys):
    seconds = 8 * 3600
    with progress.run_progress(compose("env=cartpole")) as on_progress:
        for second in range(1, seconds + 1):
            clock.now = second
            on_progress(generation(second, second / seconds))
    log = capsys.readouterr().err
    assert seconds / 60 <= len(log.splitlines()) < seconds / 50
    assert not {"\x1b", "\r"} & set(log)
    assert "100%" in log.splitlines()[-1]


def test_time_left_ignores_work_that_a_checkpoint_gave(clock, capsys):
    with progress.run_progress(compose("env=cartpole", "repeats=2")) as on_progress:
        clock.now = 100
        on_progress(generation(1, 0.8, validation=42.0))
        on_progress(generation(2, 1.0))
        clock.now = 130
        on_progress(generation(1, 0.2, repeat=1))
    first, last = capsys.readouterr().err.splitlines()
    assert "validation 42.00" in first
    assert "60%, repeat 2/2" in last
    assert "validation" not in last
    assert last.endswith("about 1 min 0 s left")


def test_stages_and_the_first_estimate_are_never_held_back(clock, capsys):
    with progress.sweep_progress("[/study]", 40) as display:
        display.note("the [plan]")
        for done in range(1, 41):
            display.update(done=done, best=1.5, seconds_left=90 if done > 2 else None)
        display.update(stage="final selection")
    assert capsys.readouterr().err.splitlines() == [
        "the [plan]",
        "[0.0 s] [/study]: 1/40 done, best so far 1.500",
        "[0.0 s] [/study]: 3/40 done, best so far 1.500, about 1 min 30 s left",
        "[0.0 s] [/study]: final selection, 40/40 done, best so far 1.500, about 1 min 30 s left",
    ]


def test_a_wait_is_logged_once_a_minute(clock, capsys):
    with progress.sweep_progress("study", 4) as display:
        for clock.now in range(150):
            display.update(done=0)
    assert len(capsys.readouterr().err.splitlines()) == 3


def test_a_terminal_gets_its_cursor_back_after_an_interrupt(capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)

    def interrupted():
        with progress.sweep_progress("study", 4) as display:
            display.update(done=3)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    screen = capsys.readouterr().err
    assert screen.index("\x1b[?25l") < screen.index("3/4 done") < screen.index("\x1b[?25h")
