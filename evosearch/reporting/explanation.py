"""Which keys matter, in words and as a table. Asking for the effects imports scikit-learn."""

import shlex
from contextlib import suppress

from evosearch.errors import UserError
from evosearch.reporting import text
from evosearch.results.records import Effect, StudyRecord

_NUDGE = 1e-6


def ordered_effects(study: StudyRecord) -> list[Effect]:
    """The clear ones first. There are none where all the scores are the same."""
    if len(_scores(study)) < 2:
        return []
    return sorted(study.effects(), key=lambda effect: not effect.is_clear)


def gist(study: StudyRecord) -> list[str]:
    """A sentence or two for each clear effect, and one for all the others."""
    trials = text.plural(sum(trial.score is not None for trial in study.trials), "trial")
    effects = ordered_effects(study)
    if not effects:
        if len(_scores(study)) == 1 and trials != "1 trial":
            return [f"All {trials} scored the same, so no key made a difference."]
        return ["There are too few trials to tell which keys matter."]
    sentences = [_describe(study, effect) for effect in effects if effect.is_clear]
    if not sentences:
        return [f"No key's effect can be told from noise in {trials}. More trials may show one."]
    if len(sentences) < len(effects):
        sentences.append(f"No other key's effect can be told from noise in {trials}.")
    return sentences


def effects_table(study: StudyRecord) -> text.Table:
    """Of the clear effects."""
    rows = [
        [e.key, text.rounded(e.size), _span(e), _good_values(e), text.setting(e.best)]
        for e in ordered_effects(study)
        if e.is_clear
    ]
    return text.Table(["key", "moves the score by", "95% interval", "good values", "best"], rows)


def _scores(study: StudyRecord) -> set[float]:
    return {trial.score for trial in study.trials if trial.score is not None}


def _describe(study: StudyRecord, effect: Effect) -> str:
    sentence = (
        f"{effect.key} moves the score by {text.rounded(effect.size)} "
        f"(95% interval {_span(effect)}). Good values: {_good_values(effect)}."
    )
    if effect.edge is None:
        return sentence
    best = text.setting(effect.best)
    if not _can_go_further(study, effect):
        return f"{sentence} The best, {best}, is as {effect.edge} as this key can go."
    return (
        f"{sentence} The best, {best}, is at the {effect.edge} end of its range. Search again "
        f"with a range that goes {effect.edge}er, and add search.from={shlex.quote(study.name)}."
    )


def _can_go_further(study: StudyRecord, effect: Effect) -> bool:
    """Whether the settings allow a value just past the edge. Some sizes must be even."""
    sign = -1 if effect.edge == "low" else 1
    for step in (1, 2) if isinstance(effect.best, int) else (_NUDGE * (abs(effect.best) or 1),):
        with suppress(UserError):
            study.settings.replace({effect.key: effect.best + sign * step})
            return True
    return effect.key not in study.settings.flat()  # Only another option of a group has it.


def _span(effect: Effect) -> str:
    return f"{text.rounded(effect.low)} to {text.rounded(effect.high)}"


def _good_values(effect: Effect) -> str:
    shown = list(dict.fromkeys(map(text.setting, effect.good)))
    return ", ".join(shown) if effect.is_choice or len(shown) < 2 else f"{shown[0]} to {shown[-1]}"
