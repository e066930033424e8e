"""Sentences about the episodes that were not finite, were cut, or all scored the same."""

from collections import Counter
from collections.abc import Sequence

from evosearch.reporting import text
from evosearch.results.records import RunRecord
from evosearch.results.training import CUT, FLAT, NOT_FINITE, Result

_SETS = {"train": "training", "validation": "validation", "test": "the test"}


def episode_notes(result: Result, whose: str = "the run's ") -> list[str]:
    notes = []
    if spoilt := result.not_finite:
        effect = " The test return leaves those out." if spoilt["test"] else ""
        notes.append(
            f"Not finite: {spoilt.total():,} of {whose}episodes had a NaN or infinite return "
            f"({_by_set(spoilt, result)}).{effect}"
        )
    if cut := result.cut:
        caps = sorted({repeat.step_cap or 0 for repeat in result.repeats if repeat.cut})
        notes.append(
            f"The step cap cut {cut.total():,} of {whose}episodes at "
            f"{' or '.join(f'{cap:,}' for cap in caps)} steps ({_by_set(cut, result)}). "
            "The env has no time limit; set env.max_episode_steps to choose one."
        )
    if flat := result.flat_repeats:
        which = f"{flat} of {whose}{len(result.repeats)} trainings"
        notes.append(
            f"Flat rewards: {which if len(result.repeats) > 1 else f'{whose}training'} never saw "
            "two different scores, and so had nothing to learn from. Raise budget.steps, or "
            "shape the reward with train.wrappers."
        )
    return notes


def sweep_notes(runs: Sequence[RunRecord], noun: str) -> list[str]:
    """From the runs' metrics, since reading every result would take too long."""
    fates = {NOT_FINITE: "had a return that was not finite", CUT: "met the step cap"}
    notes = []
    for metric, fate in fates.items():
        if counts := [int(run.metrics[metric]) for run in runs if run.metrics.get(metric)]:
            where = text.plural(len(counts), noun)
            notes.append(f"In {where}, {text.plural(sum(counts), 'episode')} {fate}.")
    if flat := sum(FLAT in run.metrics for run in runs):
        notes.append(f"In {text.plural(flat, noun)}, a training never saw two different scores.")
    return notes


def _by_set(counts: Counter[str], result: Result) -> str:
    tested = result.settings.test.episodes * len(result.test_returns)
    return ", ".join(
        f"{counts[key]:,}{f' of {tested:,}' if key == 'test' else ''} in {name}"
        for key, name in _SETS.items()
        if counts[key]
    )
