"""What a study found, worded once for the terminal and the report."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evosearch.core.intervals import Interval, mean_interval, paired_difference
from evosearch.errors import UserError
from evosearch.reporting import text
from evosearch.reporting.episode_counts import episode_notes, sweep_notes
from evosearch.reporting.trials import leader, trial_name
from evosearch.results.records import FINISHED, RunRecord, Selection, StudyRecord, TrialRecord
from evosearch.results.training import Repeat, Result
from evosearch.tracking.artifacts import read_result
from evosearch.tracking.metrics import NOISE

_BASELINE = "baseline (defaults)"


@dataclass(frozen=True)
class FinalTest:
    """A final selection, with the results of its two tested runs."""

    selection: Selection
    winner: Result
    baseline: Result | None
    """None when the defaults failed to train."""
    metric: str | None = None
    """The one of `env.metrics` that the study tuned for."""

    @classmethod
    def read(cls, selection: Selection, metric: str | None = None) -> "FinalTest":
        baseline = result_of(selection.baseline) if has_result(selection.baseline) else None
        return cls(selection, result_of(selection.winner), baseline, metric)

    def scores(self, result: Result) -> list[float]:
        """What the study tuned for, in the test of each held-out seed."""
        return result.test_values(self.metric) if self.metric else result.test_returns

    @property
    def gain(self) -> Interval:
        """Of the winner over the defaults. It rests on no seed if those failed."""
        if self.baseline is None:
            return Interval(math.nan)
        return paired_difference(self.scores(self.winner), self.scores(self.baseline))

    @property
    def results(self) -> dict[str, Result]:
        if self.baseline is None or self.defaults_won:
            return {"winner": self.winner}
        return {"winner": self.winner, "baseline": self.baseline}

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
    status: str | None = None
    """Why the study is not finished, if it is not."""
    envs: dict[str, FinalTest] = field(default_factory=dict)
    """Under `search.envs`, the outcome on each. Then `outcome` is the first."""


def has_result(record: RunRecord) -> bool:
    return record.role not in ("grid", "study") and record.state in ("complete", "pruned")


def result_of(record: RunRecord) -> Result:
    if not has_result(record):
        raise UserError(
            f"{text.short_ref(record.run_id)} is a {record.state} {record.role}, with no result "
            f"of its own. Pick a finished training from `{text.command('list')}`."
        )
    return read_result(record.folder())


def noise_of(record: RunRecord) -> float | None:
    """Its selection's noise, if it is a winner or a baseline: their intervals allow for it."""
    return record.metrics.get(NOISE)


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


def judge(study: StudyRecord) -> Verdict:
    if not study.selections:
        return _before_selection(study)
    selection, metric = study.selections[-1], study.search.metric
    envs = {env: FinalTest.read(part, metric) for env, part in selection.envs.items()}
    outcome = next(iter(envs.values())) if envs else FinalTest.read(selection, metric)
    winner = "the defaults" if outcome.defaults_won else trial_name(selection.trial)
    if envs:
        headline = f"Winner on {len(envs)} envs: {winner}.{_standing(envs)}"
        first = [_against_defaults(outcome) if outcome.defaults_won else None, _luck(study)]
        findings = list(filter(None, first))
        for env, part in envs.items():
            against = None if part.defaults_won else _against_defaults(part)
            notes = filter(None, [against, _reached(part), *_caveats(part)])
            if said := " ".join(notes):
                findings.append(f"{env}: {said}")
    else:
        headline = f"Winner: {winner}, {_test_scores(outcome)}."
        first = [_against_defaults(outcome), _reached(outcome), _luck(study)]
        findings = list(filter(None, [*first, _budget_advice(outcome), *_caveats(outcome)]))
    if study.provisional:
        headline = f"Provisional. {headline}"
        findings.append("The study has gone on since this selection, so the winner may change.")
    findings += _trial_notes(study) + [
        _earlier(selection) for selection in study.selections[-2::-1]
    ]
    scores = _scores(study, envs or {None: outcome})
    return Verdict(headline, findings, scores, outcome, _status(study), envs)


def _test_scores(outcome: FinalTest) -> str:
    returns = f"test return {describe_score(outcome.winner.test_returns, outcome.selection.noise)}"
    if not outcome.metric:
        return returns
    return f"test {outcome.metric} {describe_score(outcome.scores(outcome.winner))}, {returns}"


def _standing(envs: dict[str, FinalTest]) -> str:
    """A sentence with a leading space, unless the defaults won."""
    if any(outcome.defaults_won for outcome in envs.values()):
        return ""
    gains = {env: outcome.gain for env, outcome in envs.items()}
    found = {
        "beats the defaults": [env for env, gain in gains.items() if gain.low > 0],
        "is worse than the defaults": [env for env, gain in gains.items() if gain.high < 0],
        "shows no clear difference from the defaults": [
            e for e, gain in gains.items() if 0 in gain
        ],
    }
    phrases = [f"{what} on {', '.join(where)}" for what, where in found.items() if where]
    return f" On held-out seeds it {'; and '.join(phrases)}."


def _caveats(outcome: FinalTest) -> list[str]:
    notes = caveats(outcome.winner, "the winner's ")
    if baseline := outcome.results.get("baseline"):
        notes += episode_notes(baseline, "the baseline's ")
    return notes


def _before_selection(study: StudyRecord) -> Verdict:
    headline, findings = "No trial has completed.", _trial_notes(study)
    if best := leader(study):
        headline = f"Provisional best: {trial_name(best)}, tuning score {text.score(best.score)}."
        findings.insert(0, "No winner has been tested yet, and the best score is partly luck.")
    return Verdict(headline, findings, status=_status(study))


def _status(study: StudyRecord) -> str | None:
    finished = sum(trial.state in FINISHED for trial in study.trials)
    done = f"{finished:,} of {text.plural(max(study.search.trials, len(study.trials)), 'trial')}"
    return {
        "running": f"This study is still running, unless its process died: {done} finished.",
        "killed": f"This study was stopped after {done}. Its command resumes it.",
        "failed": f"This study failed after {done}: {cause(study.run)}",
    }.get(study.run.state)


def _against_defaults(outcome: FinalTest) -> str:
    if outcome.defaults_won and outcome.selection.finalists:
        return "The defaults won: no trial beat them when retrained on fresh seeds."
    if outcome.defaults_won:
        return "The defaults won: the trials gave no reason to expect more of other settings."
    if outcome.baseline is None:
        reason = cause(outcome.selection.baseline)
        return f"There is no baseline to compare with, as the defaults failed: {reason}"
    gap, measure = outcome.gain, outcome.metric or "return"
    seeds = _seeds(gap, len(outcome.winner.test_returns))
    if not gap.samples:
        return f"No seed gave both the winner and the defaults a finite test {measure} to compare."
    if gap == Interval(0, 0, 0):
        return "The difference from the defaults is zero: they scored the same on every seed."
    subject = f"difference in {measure}" if outcome.metric else "difference"
    start = f"Paired {subject} from the defaults: {text.score(gap.mean, '+')}"
    if not is_bounded(gap):
        return f"{start}, on {seeds}. That cannot tell a better setting from luck."
    if 0 in gap:
        meaning = "It could be zero: this search has not shown that the winner beats the defaults."
    elif gap.mean > 0:
        meaning = "The winner beats the defaults."
    else:
        meaning = "The winner is worse than the defaults on these seeds: keep the defaults."
    return f"{start} (95% interval {span(gap, '+')}). {meaning}"


def _reached(outcome: FinalTest) -> str | None:
    if (threshold := outcome.winner.settings.env.threshold) is None:
        return None

    def count(result: Result) -> str:
        scores = result.test_returns
        return f"{sum(threshold <= score < math.inf for score in scores)} of {len(scores)}"

    counts = count(outcome.winner)
    if outcome.baseline and not outcome.defaults_won:
        counts += f" for the winner, {count(outcome.baseline)} for the defaults"
    return f"Held-out seeds whose test return reached env.threshold ({threshold:g}): {counts}."


def _luck(study: StudyRecord) -> str | None:
    """Why the winner is not the trial with the top score."""
    selection, top = study.selections[-1], leader(study)
    if top is None or top.params == selection.trial.params:
        return None
    start = f"Trial {top.number} had the top score, {text.score(top.score)}, but"
    if selection.finalists:
        return f"{start} the finalists' scores on fresh seeds chose the winner."
    if top.expected is None:
        return None
    ours, theirs = text.scores([selection.trial.expected, top.expected])
    return (
        f"{start} one score is partly luck. Going by all the trials, the winner's settings are "
        f"expected to score {ours}, and that trial's {theirs}."
    )


def _budget_advice(outcome: FinalTest) -> str | None:
    if outcome.baseline is None or outcome.metric:
        return None
    rise = mean_interval([_late_rise(repeat) for repeat in outcome.winner.repeats])
    gain = outcome.gain.mean
    if not rise.low > max(gain, 0):
        return None
    unit = "generations" if outcome.winner.settings.budget.generations else "steps"
    return (
        f"A larger budget.{unit} is likely to help more than tuning did: the winner's validation "
        f"return still rose by {text.score(rise.mean)} in the second half of training, while "
        f"tuning gained {text.score(gain) if gain > 0 else 'nothing'}."
    )


def _late_rise(repeat: Repeat) -> float:
    """Each half's best is flattered by luck alike, so a noisy plateau shows no rise."""
    steps, values = repeat.series("validation_return")
    early, late = values[2 * steps <= repeat.steps], values[2 * steps > repeat.steps]
    return float(late.max() - early.max()) if early.size and late.size else math.nan


def caveats(result: Result, whose: str = "the run's ") -> list[str]:
    notes = episode_notes(result, whose)
    if not result.reproducible:
        notes.append("Not exactly reproducible: the env gave two different episodes for one seed.")
    return notes


def _scores(study: StudyRecord, outcomes: Mapping[Any, FinalTest]) -> text.Table:
    """`outcomes` are by env, or the only one is under None."""
    defaults = next((trial for trial in study.trials if trial.reference == "defaults"), None)
    rows = []
    for env, outcome in outcomes.items():
        selection = outcome.selection
        winner = "winner = baseline" if outcome.defaults_won else "winner"
        sides = (
            (winner, selection.trial, selection.winner),
            (_BASELINE, defaults, selection.baseline),
        )
        for (label, trial, run), result in zip(sides, outcome.results.values(), strict=False):
            tested = [mean_interval(result.test_returns, selection.noise)]
            if outcome.metric:
                tested.insert(0, mean_interval(outcome.scores(result)))
            cells: list[text.Cell] = [cell for test in tested for cell in (test.mean, span(test))]
            name = f"{env}: {label}" if env else label
            rows.append([name, _tuning_score(trial, env), *cells, text.short_ref(run.run_id)])
    measures = filter(None, [study.search.metric, "return"])
    titles = [title for measure in measures for title in (f"test {measure}", "95% interval")]
    return text.Table(["", "tuning score", *titles, "REF"], rows)


def _tuning_score(trial: TrialRecord | None, env: str | None) -> float | None:
    part = trial.envs.get(env) if trial and env else trial
    return part.score if part else None


def _trial_notes(study: StudyRecord) -> list[str]:
    reasons = Counter(
        cause(trial.run) + (f" (on {trial.run.env})" if trial.envs else "")
        for trial in study.trials
        if trial.state == "failed"
    )
    runs = [part.run for trial in study.trials for part in trial.envs.values() or [trial]]
    return [
        f"{text.plural(number, 'trial')} failed: {reason}"
        for reason, number in reasons.most_common(3)
    ] + sweep_notes(runs, "run" if study.search.envs else "trial")


def _earlier(selection: Selection) -> str:
    winner = selection.winner
    if selection.envs:
        refs = (f"{part.winner.run_id} on {env}" for env, part in selection.envs.items())
        return f"An earlier selection chose {trial_name(selection.trial)}: REF {', '.join(refs)}."
    return (
        f"An earlier selection chose {trial_name(selection.trial)}: test return "
        f"{text.score(winner.metrics.get('test/return'))}, REF {winner.run_id}."
    )
