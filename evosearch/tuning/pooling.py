"""One study on several envs. A trial has a part on each, and the search sees their pooled score."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from evosearch.core.aggregates import Scale
from evosearch.tuning.trials import Trial


def pooled(parts: Sequence[Trial], envs: Sequence[str]) -> Sequence[Trial]:
    """One trial for each number, scored by the mean over the envs of its scaled scores.

    The scales follow the complete trials, so a new best or worst one changes every score.
    Without `envs` the study has one env, and its trials stay as they are.
    """
    if not envs:
        return parts
    by_number: dict[int, dict[str, Trial]] = defaultdict(dict)
    for part in parts:
        by_number[part.number][str(part.env)] = part
    trials = [_unscored(each, len(envs)) for _, each in sorted(by_number.items())]
    complete = [by_number[trial.number] for trial in trials if trial.state == "complete"]
    if not complete:
        return trials
    scales = {env: Scale.of([x for each in complete for x in each[env].scores]) for env in envs}
    return [
        _scored(trial, by_number[trial.number], scales) if trial.state == "complete" else trial
        for trial in trials
    ]


def _unscored(parts: Mapping[str, Trial], envs: int) -> Trial:
    """A setting that fails on one env has failed."""
    known = max(parts.values(), key=lambda part: len(part.params))  # A lost part has none.
    trial = replace(known, env=None, scores=(), halfway=None, reason=None)
    if len(parts) < envs or not all(part.finished for part in parts.values()):
        is_running = any(part.state == "running" for part in parts.values())
        return replace(trial, state="running" if is_running else "killed")
    if failed := [part for part in parts.values() if part.state != "complete"]:
        return replace(trial, state="failed", reason=f"On {failed[0].env}: {failed[0].reason}")
    return trial


def _scored(trial: Trial, parts: Mapping[str, Trial], scales: Mapping[str, Scale]) -> Trial:
    # A part that is newer than the study's record has only the mean of its repeats.
    repeats = max(len(part.scores) for part in parts.values())
    scores = [np.resize(scale(parts[env].scores), repeats) for env, scale in scales.items()]
    early = [scales[env]([p.halfway])[0] for env, p in parts.items() if p.halfway is not None]
    halfway = fmean(early) if len(early) == len(parts) else None
    return replace(trial, scores=tuple(np.mean(scores, axis=0).tolist()), halfway=halfway)
