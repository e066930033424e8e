"""The commands that run a stored config or policy again."""

import math
from pathlib import Path

from evosearch.errors import UserError
from evosearch.reporting import text
from evosearch.reporting.progress import run_progress
from evosearch.reporting.summary import print_run
from evosearch.runs import refs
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
    measure = "test" if outcome.original.test_returns else "validation"
    stored, now = text.score(outcome.stored_interval.mean), text.score(outcome.score)
    text.say(f"\nRun {original.record.run_id}: {measure} return {stored} stored, {now} now.")
    if outcome.weights_match:
        text.say(f"The weights match, bit for bit (SHA-256 {outcome.again.policy.sha256}).", "bold")
        return SAME_WEIGHTS
    _explain(outcome)
    return SAME_SCORE if outcome.score_agrees else DIFFERENT


def _explain(outcome: Reproduction) -> None:
    interval = outcome.stored_interval
    if math.isinf(interval.low):
        verdict = "One training seed gives no interval to judge the score by."
    else:
        verdict = (
            f"The score {'agrees: it is within' if outcome.score_agrees else 'is outside'} the "
            f"stored 95% interval, {text.score(interval.low)} to {text.score(interval.high)}."
        )
    text.say(f"The weights differ. {verdict}", "bold")
    causes = list(outcome.differences)
    if not (outcome.original.reproducible and outcome.again.reproducible):
        causes.append("The env gives different episodes for one seed.")
    text.say("What differs:" if causes else "The recorded versions, source and CPU are the same.")
    for cause in causes:
        text.say(f"  {cause}")


def evaluate(
    ref: str,
    overrides: list[str],
    episodes: int | None,
    video: Path | None,
    trust_source: bool,
    config_dir: list[str],
) -> None:
    if episodes is not None and episodes < 1:
        raise UserError(f"--episodes should be at least 1, not {episodes}.")
    original = Original(refs.resolve(ref))
    settings = original.evaluation_settings(overrides, config_dir)
    if episodes:
        settings = settings.replace({"test.episodes": episodes})
    with original.code(trust_source):
        if video:  # First, so that a bad name or an env that cannot render costs no episodes.
            original.film(settings, video)
        returns = original.evaluate(settings)
    played = text.plural(len(returns), "fresh episode")
    mean = text.score(returns.mean())
    text.say(f"{settings.env.name}: mean return {mean} over {played} in Gymnasium.", "bold")
    text.say(
        f"Episodes range from {text.score(returns.min())} to {text.score(returns.max())}, "
        f"with standard deviation {text.score(returns.std())}."
    )
    if (tested := original.result.saved_repeat.test_return) is not None:
        text.say(f"When it was stored, this policy's test return was {text.score(tested)}.")
    if video:
        text.say(f"Video: {video}")
