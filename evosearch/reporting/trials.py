"""A study's trials as every table, figure and sentence shows them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evosearch.reporting import text
from evosearch.results.records import StudyRecord, TrialRecord
from evosearch.tracking.swept import NO_EFFECT

_STATES = {
    "running": "A running trial has no score yet.",
    "killed": "A killed trial was interrupted, and goes on when the study is resumed.",
    "pruned": "A pruned trial was stopped early for scoring low, so its score has fewer seeds.",
    "failed": "A failed trial met an error, and has no score.",
}


def trial_name(trial: TrialRecord) -> str:
    return f"trial {trial.number}" + (f" ({trial.reference})" if trial.reference else "")


def ranking(study: StudyRecord) -> Sequence[TrialRecord]:
    """The Pareto objective charges a trial that never reached the threshold with its own steps,
    however few. Here such a trial has no steps to the threshold, and is not on the front."""
    if study.search.objective != "pareto":
        return study.trials
    trials = [
        replace(trial, steps_to_threshold=None, on_front=False) if _missed(study, trial) else trial
        for trial in study.trials
    ]
    return sorted(trials, key=lambda t: (t.state != "complete", not t.on_front, -_score(t)))


def _missed(study: StudyRecord, trial: TrialRecord) -> bool:
    threshold, metrics = study.settings.env.threshold, trial.run.metrics
    if threshold is None or trial.steps_to_threshold is None or _score(trial) >= threshold:
        return False
    # A mean below the threshold may still hide a training that got there.
    return trial.steps_to_threshold >= metrics.get("env_steps", 0) // metrics.get("repeats", 1)


def _score(trial: TrialRecord) -> float:
    return -math.inf if trial.score is None else trial.score


def leader(study: StudyRecord) -> TrialRecord | None:
    """The best complete trial, by the score that the search itself saw."""
    return next((trial for trial in study.trials if trial.state == "complete"), None)


def is_winner(study: StudyRecord, trial: TrialRecord) -> bool:
    return bool(study.selections) and study.selections[-1].trial.number == trial.number


def marks(study: StudyRecord, trial: TrialRecord) -> list[str]:
    found = [trial.reference] if trial.reference else []
    if is_winner(study, trial):
        return [*found, "winner"]
    has_won = any(selection.trial.number == trial.number for selection in study.selections)
    return [*found, "earlier winner"] if has_won else found


def tally(study: StudyRecord) -> str:
    states = Counter(trial.state for trial in study.trials)
    return ", ".join(f"{number:,} {state}" for state, number in states.items()) or "none yet"


def legend(study: StudyRecord, trials: Sequence[TrialRecord]) -> list[str]:
    """What the columns and the states mean, in a table of these trials."""
    is_auc = study.search.objective == "auc"
    measure = "mean height of the validation curve" if is_auc else "validation return"
    if study.search.metric:
        measure = f"validation {study.search.metric}"
    sentences = [f"A trial's score is its {measure}, and is partly luck."]
    if study.search.envs:
        sentences = [
            f"A trial's score is its mean over the envs, where each env's lowest {measure} counts "
            "0 and its highest 1. It is partly luck."
        ]
    if any(trial.expected is not None for trial in trials):
        sentences.append(
            "Expected is what a model of all the trials predicts for its settings on the full "
            "budget."
        )
    if any(trial.share < 1 for trial in trials):
        sentences.append("Share is how much of the budget it trained for.")
    states = {trial.state for trial in trials}
    return sentences + [meaning for state, meaning in _STATES.items() if state in states]


def searched_keys(study: StudyRecord) -> list[str]:
    """Those of the space, and then any that a reference or an enqueued trial has set."""
    others = sorted({key for trial in study.trials for key in trial.params})
    return list(dict.fromkeys([*study.search.space, *others]))


def default_values(study: StudyRecord) -> dict[str, Any]:
    """Of each searched key. A group's is the name of its option."""
    flat = study.settings.flat()
    return {key: flat.get(key, flat.get(f"{key}.name", "not set")) for key in searched_keys(study)}


def shown_params(study: StudyRecord, trials: Sequence[TrialRecord]) -> list[dict[str, Any]]:
    """For each trial, the searched keys that had an effect. Its own params lack those that it left
    at their default, if they are groups or lie outside the space."""
    flat = study.settings.flat()
    implied = {
        key: value
        for key, value in default_values(study).items()
        if key not in study.search.space or f"{key}.name" in flat
    }

    def of(trial: TrialRecord) -> dict[str, Any]:
        idle = {0: "de", 1: "nes"}.get(trial.params.get("switchover", flat["switchover"]))
        return {k: v for k, v in implied.items() if k.partition(".")[0] != idle} | trial.params

    return [of(trial) for trial in trials]


def settings_table(study: StudyRecord, trial: TrialRecord | None) -> text.Table:
    """The best trial's value of each key that was searched or that it set, beside the default."""
    space, params = study.search.space, shown_params(study, [trial])[0] if trial else {}
    rows = [
        [
            key,
            text.setting(params.get(key, NO_EFFECT if trial else "")),
            text.setting(default),
            str(space.get(key, "not searched")),
        ]
        for key, default in default_values(study).items()
        if key in space or params.get(key, default) != default
    ]
    return text.Table(["key", "winner" if study.selections else "best", "default", "space"], rows)
