"""Trials, selection and publishing in turn, against the clock and in view of the user."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from evosearch.cluster.coordinator import Ending
from evosearch.core.tags import Tag
from evosearch.execution.runner import Job, Runner
from evosearch.reporting import text
from evosearch.runs.studies import read_study
from evosearch.sweeps.context import Sitting
from evosearch.sweeps.plan import Plan
from evosearch.sweeps.publish import publish
from evosearch.sweeps.tuning import Tuning
from evosearch.tracking.store import StoreError
from evosearch.tuning.selection import Retraining, finished_count, select

_SAFETY = 1.15  # finalists are better than the average trial, and their episodes often longer
_SELECTION_TERMS = {"finalists", "selection_repeats"}
_PARENT_METRICS = ("validation/return", "test/return", "test/saved_return")


def announce(plan: Plan, tuning: Tuning, sitting: Sitting, workers: str) -> None:
    search, note = plan.search, sitting.display.note
    budget = plan.trial_settings({}).budget
    size = (
        text.plural(budget.generations, "generation")
        if budget.generations
        else f"{text.count(budget.steps)} steps"
    )
    note(
        f"Study {plan.name}: {text.plural(search.trials, 'trial')} of {size} on "
        f"{text.plural(plan.settings.repeats, 'seed')}, chosen by {search.sampler}, with "
        f"{workers} on the {plan.identity['backend']} back end."
    )
    for key, sweep in plan.space.texts.items():
        note(f"  {key}={sweep}")
    note(
        f"Then, on the full budget: the best {search.finalists} and the defaults on "
        f"{text.plural(search.selection_repeats, 'fresh seed')}; winner and baseline on "
        f"{search.final_repeats} more, tested in Gymnasium."
    )
    if done := finished_count(tuning.trials):
        note(f"Going on from {text.plural(done, 'finished trial')}.")
    if hosts := sorted({member.host for member in sitting.team.others}):
        note(f"Joining the search on {', '.join(hosts)}.")


def note_trials_left(tuning: Tuning, sitting: Sitting) -> None:
    sitting.display.note(
        f"search.timeout leaves {text.plural(tuning.unstarted, 'trial')} for another time. "
        "The same command goes on with them."
    )


class Stages:
    """Every member of the team goes through them. The first to reach the selection sets its terms,
    and thereby ends the trials for all."""

    def __init__(self, plan: Plan, sitting: Sitting, started: float) -> None:
        self._plan, self._sitting = plan, sitting
        self._store, self._team, self._display = sitting.store, sitting.team, sitting.display
        self._search = search = plan.search
        self._tuning = Tuning(plan, sitting.team)
        self._runner = Runner(sitting, search.retries, search.hang_timeout, plan.repeats_on_gpu)
        self._timeout = search.timeout or math.inf
        self._deadline = started + self._timeout
        self._was_called_away = False

    def run(self) -> bool:
        """Gives whether another member's selection cut short this one's trials."""
        team, tuning = self._team, self._tuning
        team.storage.patiently(tuning.refresh)
        announce(self._plan, tuning, self._sitting, text.plural(team.me.cores, "worker"))
        with closing(self._runner):
            self._tune()
            while not team.turn(self._enter_selection):
                self._tune()
            wants_more = self._was_called_away and tuning.unstarted > 0 and self._has_time()
            self._display.update(done=finished_count(tuning.trials), best=tuning.best)
            if tuning.unstarted and not wants_more:
                note_trials_left(tuning, self._sitting)
            self._select()
        self._display.update(stage="writing the report", seconds_left=0)
        name = f"publishing {finished_count(tuning.trials)}"
        self._sitting.wait_until(lambda: team.ending(name) or team.take(name))
        if team.holds(name):
            self._publish()
            team.turn(partial(team.release, name, Ending(name, "complete")))
        return wants_more

    def _tune(self) -> None:
        tuning, self._was_called_away = self._tuning, False
        try:
            for outcome in self._runner.run(tuning.jobs(self._has_time), self._watch_trials):
                tuning.record(outcome)
        finally:
            self._sitting.show_failures()

    def _enter_selection(self) -> bool:
        """In a turn. False if the member that called it has gone, so that the trials go on."""
        self._tuning.suspend()
        self._tuning.require_a_result()
        theirs = self._team.selection
        if self._was_called_away and theirs is None:
            return False
        self._was_called_away = theirs is not None
        fitted = self._runner.pace.fitted(self._search, self._time_left)
        self._team.change(selection=theirs or fitted.model_dump(include=_SELECTION_TERMS))
        return True

    def _publish(self) -> None:
        self._runner.mark_orphans()
        study = read_study(self._store, self._plan.name)
        if not study.selections:
            raise StoreError(
                "The winner is not in the store. If its trial was deleted in MLflow, restore it "
                "there; if the disk is full, make room. Then run the same command again."
            )
        publish(self._store, study)
        winner = study.selections[-1].winner
        metrics = {name: winner.metrics[name] for name in _PARENT_METRICS}
        self._store.finish(study.run.run_id, "complete", metrics=metrics)
        self._store.require_delivered(study.run.run_id)

    @property
    def _time_left(self) -> float:
        return self._deadline - time.time()

    @property
    def _ending(self) -> float:
        """Under a tight limit the trials keep half of the time, and there are fewer finalists."""
        pace = self._runner.pace
        return pace.ending(pace.fitted(self._search, self._timeout / 2))

    def _trial_seconds(self, more_trials: float) -> float:
        repeats = self._runner.repeats_left + more_trials * self._plan.settings.repeats
        return self._runner.pace.seconds(repeats, self._search.trial_share)

    def _has_time(self, more_trials: int = 1) -> bool:
        """Always, until one trial is complete: there must be a winner."""
        needed = _SAFETY * self._ending + (self._trial_seconds(more_trials) if more_trials else 0)
        return self._tuning.best is None or needed < self._time_left

    def _watch_trials(self) -> bool:
        tuning, left = self._tuning, None
        if self._sitting.keep_up():
            self._team.storage.patiently(tuning.refresh)
            self._runner.pace.processes = 1 + len(self._team.working)
        if self._runner.pace.known:
            scored = [len(trial.scores) for trial in tuning.trials if trial.scores]
            unpruned = sum(scored) / len(scored) / self._plan.settings.repeats if scored else 1
            own_trials = tuning.unstarted * self._team.own_share
            left = self._trial_seconds(own_trials * unpruned) + self._ending
            left = min(left, max(self._time_left, self._ending))
        done = finished_count(tuning.trials)
        self._display.update(stage="trials", done=done, best=tuning.best, seconds_left=left)
        self._was_called_away = self._team.selection is not None
        return self._was_called_away or not self._has_time(more_trials=0)

    def _select(self) -> None:
        trials, pace = self._tuning.trials, self._runner.pace
        seen = str(finished_count(trials))
        earlier = read_study(self._store, self._plan.name).selections
        if any(selection.winner.tags[Tag.SELECTION] == seen for selection in earlier):
            return
        search = self._search.model_copy(update=self._team.selection)
        if search != self._search:
            self._display.note(
                f"search.timeout has room for {text.plural(search.finalists, 'finalist')} "
                f"on {text.plural(search.selection_repeats, 'seed')}."
            )
        if (late := pace.ending(search) - self._time_left) > 0:
            self._display.note(
                f"Selecting and testing a winner may pass search.timeout by {text.duration(late)}. "
                "A smaller budget would shorten them."
            )
        select(trials, search, self._plan.settings.seed, partial(self._train, seen))

    def _train(self, seen: str, retrainings: Sequence[Retraining]) -> list[tuple[float, ...]]:
        plan, pace, scorer = self._plan, self._runner.pace, self._tuning.scorer
        jobs = [
            Job(
                f"{r.role}: trial {r.trial.number} of {seen}, {text.plural(r.repeats, 'seed')}",
                r.role,
                plan.recipe.settings({**r.trial.params, "seed": r.seed, "repeats": r.repeats}),
                plan.start,
                {Tag.TRIAL: str(r.trial.number), Tag.SELECTION: seen},
                scorer=scorer,
            )
            for r in retrainings
        ]
        racing = retrainings[0].role == "finalist"

        def watch() -> None:
            left = pace.seconds(self._runner.repeats_left, tested=not racing)
            left += pace.seconds(2 * self._search.final_repeats, tested=True) if racing else 0
            stage = "retraining the finalists" if racing else "testing the winner"
            self._display.update(stage=stage, seconds_left=left if pace.known else None)

        return [ending.scores for ending in self._runner.run_all(jobs, watch)]
