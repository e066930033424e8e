"""The commands that run a stored config or policy again."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path

from evosearch.core.intervals import Interval
from evosearch.provenance.versions import env_changes
from evosearch.reporting import text
from evosearch.reporting.progress import run_progress
from evosearch.reporting.summary import print_run
from evosearch.reporting.tables import write_json
from evosearch.reporting.verdict import is_bounded, span
from evosearch.runs import evaluation, refs
from evosearch.runs.reproduction import Original, Reproduction

SAME_WEIGHTS = 0
DIFFERENT = 1
SAME_SCORE = 3


def reproduce(ref: str, overrides: list[str], trust_source: bool, config_dir: list[str]) -> int:
    original = Original(refs.resolve(ref))
    settings = original.settings(overrides, config_dir)
    if original.is_varied(overrides, settings):
        with original.code(trust_source), run_progress(settings) as on_progress:
            record, result = original.vary(settings, on_progress)
        print_run(record, result)
        return 0
    with original.code(trust_source), run_progress(settings) as on_progress:
        outcome = original.reproduce(settings, on_progress)
        changes = env_changes(original.folder, settings)
    measure = "test" if outcome.original.test_returns else "validation"
    stored, now = text.scores([outcome.stored_interval.mean, outcome.score])
    text.say(f"\nRun {original.record.run_id}: {measure} return {stored} stored, {now} now.")
    same_score = _is_same(outcome.stored_interval.mean, outcome.score)
    if not outcome.weights_match:
        text.say(f"The weights differ. {_verdict(outcome)}", "bold")
    elif not same_score:
        text.say(f"The weights match, but the score differs. {_verdict(outcome)}", "bold")
    elif changes:
        text.say("The weights and the score match, but the env is not the stored one.", "bold")
    else:
        text.say(f"The weights match, bit for bit (SHA-256 {outcome.again.policy.sha256}).", "bold")
        return SAME_WEIGHTS
    _list_causes(outcome)
    agrees = outcome.score_agrees or (outcome.weights_match and same_score)
    return SAME_SCORE if agrees else DIFFERENT


def _is_same(stored: float, now: float) -> bool:
    return math.isclose(stored, now, rel_tol=1e-12) or (math.isnan(stored) and math.isnan(now))


def _verdict(outcome: Reproduction) -> str:
    interval = outcome.stored_interval
    if math.isinf(interval.low):
        alone = len(outcome.original.repeats) == 1
        cause = "One training seed gives" if alone else "Too few finite scores give"
        return f"{cause} no interval to judge the score by."
    low, high = text.scores([interval.low, interval.high])
    return (
        f"The score {'agrees: it is within' if outcome.score_agrees else 'is outside'} the "
        f"stored 95% interval, {low} to {high}."
    )


def _list_causes(outcome: Reproduction) -> None:
    causes = list(outcome.differences)
    if not (outcome.original.reproducible and outcome.again.reproducible):
        causes.append("The env gives different episodes for one seed.")
    text.say("What differs:" if causes else "The recorded versions, env and CPU are the same.")
    for cause in causes:
        text.say(f"  {cause}")


def evaluate(
    ref: str,
    overrides: list[str],
    episodes: int | None,
    video: Path | None,
    json: bool,
    trust_source: bool,
    config_dir: list[str],
) -> None:
    original = Original(refs.resolve(ref))
    with _stdout_to_stderr() if json else nullcontext():
        scores = evaluation.evaluate(
            original, overrides, {}, config_dir,
            episodes=episodes, video=video, trust_source=trust_source,
        )  # fmt: skip
    if json:
        write_json({"run_id": original.record.run_id} | scores.to_dict(), sys.stdout)
        return
    _summarise(scores)
    if video:
        text.say(f"Video: {video}")


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """An env may print, also from C or in a worker, and that must not spoil the JSON."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def _summarise(scores: evaluation.Evaluation) -> None:
    finite = scores.finite_returns
    if len(finite):
        played = text.plural(len(finite), "fresh episode")
        lowest, mean, highest = text.scores([finite.min(), scores.mean, finite.max()])
        interval = _interval(Interval(scores.mean, scores.low, scores.high))
        text.say(f"{scores.env}: mean return {mean}{interval} over {played} in Gymnasium.", "bold")
        text.say(
            f"Episodes range from {lowest} to {highest}, "
            f"with standard deviation {text.score(finite.std())}."
        )
    for name, metric in scores.metrics.items():
        text.say(f"Mean {name}: {text.score(metric.mean)}{_interval(metric)}.")
    if lost := len(scores.returns) - len(finite):
        text.say(
            f"{lost} of {lost + len(finite)} episodes were not finite, and are left out.", "bold"
        )
    if (tested := scores.test_return) is not None:
        text.say(f"When it was stored, this policy's test return was {text.score(tested)}.")
    if changes := scores.env_changes:
        text.say(f"The env is not the one that it was tested on: {'; '.join(changes)}.", "bold")


def _interval(interval: Interval) -> str:
    return f" (95% interval {span(interval)})" if is_bounded(interval) else ""
