"""What a study found, worded once for the terminal and the report."""

import math
from collections import Counter
from dataclasses import dataclass

from evosearch.core.intervals import Interval, mean_interval, paired_difference
from evosearch.errors import UserError
from evosearch.reporting import text
from evosearch.reporting.episode_counts import episode_notes, sweep_notes
from evosearch.results.records import RunRecord, Selection, StudyRecord, TrialRecord
from evosearch.results.training import Result
from evosearch.tracking.artifacts import read_result


@dataclass(frozen=True)
class FinalTest:
    """A final selection, with the results of its two tested runs."""

    selection: Selection
    winner: Result
    baseline: Result | None
    """None when the defaults failed to train."""

    @classmethod
    def read(cls, selection: Selection) -> "FinalTest":
        baseline = result_of(selection.baseline) if has_result(selection.baseline) else None
        return cls(selection, result_of(selection.winner), baseline)

    @property
    def defaults_won(self) -> bool:
        return self.selection.winner.run_id == self.selection.baseline.run_id


@dataclass(frozen=True)
class Verdict:
    headline: str
    findings: list[str]
    scores: text.Table | None = None
    outcome: FinalTest | None = None
    """Of the newest selection."""


def has_result(record: RunRecord) -> bool:
    return record.role not in ("grid", "study") and record.state in ("complete", "pruned")


def result_of(record: RunRecord) -> Result:
    if not has_result(record):
        raise UserError(
            f"{text.short_ref(record.run_id)} is a {record.state} {record.role}, with no result "
            f"of its own. Pick a finished training from `{text.command('list')}`."
        )
    return read_result(record.folder())


def cause(record: RunRecord) -> str:
    """Why a run failed, without the traceback that follows."""
    return (record.reason or "no reason was stored").partition("\n")[0]


def is_bounded(interval: Interval) -> bool:
    return math.isfinite(interval.low)


def span(interval: Interval, sign: str = "") -> str:
    if not is_bounded(interval):
        return text.MISSING
    low, _, high = text.scores([interval.low, interval.mean, interval.high], sign)
    return f"{low} to {high}"


def describe_score(scores: list[float], noise: float | None = None) -> str:
    interval = mean_interval(scores, noise)
    if not interval.samples:
        return "unknown (no training seed had a finite one)"
    seeds = _seeds(interval, len(scores))
    if not is_bounded(interval):
        return f"{text.score(interval.mean)} ({seeds}, so no interval)"
    _, mean, _ = text.scores([interval.low, interval.mean, interval.high])
    return f"{mean} (95% interval {span(interval)}, over {seeds})"


def _seeds(interval: Interval, trained: int) -> str:
    if interval.samples < trained:
        return f"the {interval.samples} of {trained} training seeds with a finite return"
    return "one training seed" if trained == 1 else text.plural(trained, "training seed")


def trial_name(trial: TrialRecord) -> str:
    return f"trial {trial.number}" + (f" ({trial.reference})" if trial.reference else "")


def leader(study: StudyRecord) -> TrialRecord | None:
    """The best complete trial, by the score that the search itself saw."""
    return next((trial for trial in study.trials if trial.state == "complete"), None)


def is_winner(study: StudyRecord, trial: TrialRecord) -> bool:
    return bool(study.selections) and study.selections[-1].trial.number == trial.number


def tally(study: StudyRecord) -> str:
    states = Counter(trial.state for trial in study.trials)
    return ", ".join(f"{number:,} {state}" for state, number in states.items()) or "none yet"


def score_meaning(study: StudyRecord) -> str:
    measure = (
        "mean height of the validation curve"
        if study.search.objective == "auc"
        else "validation return"
    )
    return f"A trial's score is its {measure}."


def judge(study: StudyRecord) -> Verdict:
    if not study.selections:
        return _before_selection(study)
    outcome = FinalTest.read(study.selections[-1])
    winner = "the defaults" if outcome.defaults_won else trial_name(outcome.selection.trial)
    score = describe_score(outcome.winner.test_returns, outcome.selection.noise)
    headline = f"Winner: {winner}, test return {score}."
    findings = [_against_defaults(outcome), *caveats(outcome.winner, "the winner's ")]
    if outcome.baseline and not outcome.defaults_won:
        findings += episode_notes(outcome.baseline, "the baseline's ")
    if study.provisional:
        headline = f"Provisional. {headline}"
        findings.append("The study has gone on since this selection, so the winner may change.")
    findings += _trial_notes(study) + [
        _earlier(selection) for selection in study.selections[-2::-1]
    ]
    return Verdict(headline, findings, _scores(study, outcome), outcome)


def _before_selection(study: StudyRecord) -> Verdict:
    best = leader(study)
    if best is None:
        return Verdict("No trial has completed.", _trial_notes(study))
    return Verdict(
        f"Provisional best: {trial_name(best)}, tuning score {text.score(best.score)}.",
        [
            "No final selection has finished. This score comes from the seeds that ranked the "
            "trials, so luck is part of it, and nothing has been tested yet.",
            *_trial_notes(study),
        ],
    )


def _against_defaults(outcome: FinalTest) -> str:
    if outcome.defaults_won and not outcome.selection.finalists:
        return "The defaults won unopposed: no trial with other settings was a finalist."
    if outcome.defaults_won:
        return "The defaults won: no trial beat them when retrained on fresh seeds."
    if outcome.baseline is None:
        reason = cause(outcome.selection.baseline)
        return f"There is no baseline to compare with, as the defaults failed: {reason}"
    gap = paired_difference(outcome.winner.test_returns, outcome.baseline.test_returns)
    seeds = _seeds(gap, len(outcome.winner.test_returns))
    if not gap.samples:
        return "No seed gave both the winner and the defaults a finite test return to compare."
    if gap == Interval(0, 0, 0):
        return "The difference from the defaults is zero: they scored the same on every seed."
    start = f"Paired difference from the defaults: {text.score(gap.mean, '+')}"
    if not is_bounded(gap):
        return f"{start}, on {seeds}. That cannot tell a better setting from luck."
    if 0 in gap:
        meaning = "It could be zero: this search has not shown that the winner beats the defaults."
    elif gap.mean > 0:
        meaning = "The winner beats the defaults."
    else:
        meaning = "The winner is worse than the defaults on these seeds: keep the defaults."
    return f"{start} (95% interval {span(gap, '+')}). {meaning}"


def caveats(result: Result, whose: str = "the run's ") -> list[str]:
    notes = episode_notes(result, whose)
    if not result.reproducible:
        notes.append("Not exactly reproducible: the env gave two different episodes for one seed.")
    return notes


def _scores(study: StudyRecord, outcome: FinalTest) -> text.Table:
    def row(label: str, tuning: float | None, result: Result, run: RunRecord) -> list[text.Cell]:
        test = mean_interval(result.test_returns, outcome.selection.noise)
        return [label, tuning, test.mean, span(test), text.short_ref(run.run_id)]

    selection = outcome.selection
    winner = "winner = baseline" if outcome.defaults_won else "winner"
    rows = [row(winner, selection.trial.score, outcome.winner, selection.winner)]
    if outcome.baseline and not outcome.defaults_won:
        tuning = next((t.score for t in study.trials if t.reference == "defaults"), None)
        rows.append(row("baseline (defaults)", tuning, outcome.baseline, selection.baseline))
    return text.Table(["", "tuning score", "test return", "95% interval", "REF"], rows)


def _trial_notes(study: StudyRecord) -> list[str]:
    reasons = Counter(cause(trial.run) for trial in study.trials if trial.state == "failed")
    return [
        f"{text.plural(number, 'trial')} failed: {reason}"
        for reason, number in reasons.most_common(3)
    ] + sweep_notes([trial.run for trial in study.trials], "trial")


def _earlier(selection: Selection) -> str:
    winner = selection.winner
    return (
        f"An earlier selection chose {trial_name(selection.trial)}: test return "
        f"{text.score(winner.metrics.get('test/return'))}, REF {winner.run_id}."
    )
