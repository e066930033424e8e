"""The commands that run a stored config or policy again."""

import math
from pathlib import Path

import numpy as np

from evosearch.core.arrays import Doubles
from evosearch.core.seeds import EpisodeSet
from evosearch.errors import UserError
from evosearch.provenance.versions import env_changes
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
    trust_source: bool,
    config_dir: list[str],
) -> None:
    if episodes is not None and episodes < 1:
        raise UserError(f"--episodes should be at least 1, not {episodes}.")
    original = Original(refs.resolve(ref))
    settings = original.evaluation_settings(overrides, config_dir)
    if episodes:
        settings = settings.replace({"test.episodes": episodes})
    video_path = video and video.absolute()  # Stored data brings its own working directory.
    with original.code(trust_source):
        if video_path:  # First, so that a bad name or an env that cannot render costs no episodes.
            original.film(settings, video_path)
        returns = original.evaluate(settings)
        changes = original.env_changes(settings)
    _summarise(settings.env_of(EpisodeSet.TEST).name, returns)
    if (tested := original.result.saved_repeat.test_return) is not None:
        text.say(f"When it was stored, this policy's test return was {text.score(tested)}.")
    if changes:
        text.say(f"The env is not the one that it was tested on: {'; '.join(changes)}.", "bold")
    if video:
        text.say(f"Video: {video}")


def _summarise(env: str, returns: Doubles) -> None:
    finite = returns[np.isfinite(returns)]
    if len(finite):
        played = text.plural(len(finite), "fresh episode")
        lowest, mean, highest = text.scores([finite.min(), finite.mean(), finite.max()])
        text.say(f"{env}: mean return {mean} over {played} in Gymnasium.", "bold")
        text.say(
            f"Episodes range from {lowest} to {highest}, "
            f"with standard deviation {text.score(finite.std())}."
        )
    if lost := len(returns) - len(finite):
        text.say(f"{lost} of {len(returns)} episodes were not finite, and are left out.", "bold")
