"""Runs side by side: what differs, what each cost, and whether a gap is more than luck."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from evosearch.core.intervals import Interval, mean_interval, paired_difference, unpaired_difference
from evosearch.errors import UserError
from evosearch.reporting import figures, plotting, text
from evosearch.reporting.verdict import is_bounded, result_of, span
from evosearch.results.records import RunRecord
from evosearch.results.training import Result

_FIGURE_SUFFIXES = (".pdf", ".png", ".svg")

ScoresBySeed = Mapping[int, float]


@dataclass(frozen=True)
class Gap:
    interval: Interval
    method: str


def compare(records: Sequence[RunRecord], figure_path: Path) -> None:
    """Prints the comparison, each run against the first, and saves the overlaid curves."""
    _check(records, figure_path)
    # Numbered, since names repeat and one run may be given twice: as an id and as an export.
    results = {f"#{n}": result_of(record) for n, record in enumerate(records, start=1)}
    tested = all(result.test_returns for result in results.values())
    measure = "test" if tested else "validation"
    scores = {label: _scores(result, tested) for label, result in results.items()}

    _overview(records, results, scores, measure).print()
    differences = config_differences(results)
    text.say()
    if differences.rows:
        differences.print()
    else:
        text.say("The configs are the same.")
    text.say()
    for caveat in _caveats(results, tested):
        text.say(caveat, "yellow")
    first, *others = scores
    for label in others:
        sentence = _describe(difference(scores[label], scores[first]), label, first)
        text.say(f"{label} minus {first}, {measure} return: {sentence}")

    names = (f"{label} {record.name}" for label, record in zip(results, records, strict=True))
    with plotting.styled():
        curves = figures.learning_curves(dict(zip(names, results.values(), strict=True)))
        plotting.save(curves, figure_path)
    text.say(f"\nCurves: {figure_path}")


def difference(scores: ScoresBySeed, reference: ScoresBySeed) -> Gap:
    """Trainings on one seed share their luck, so pairing them cancels it."""
    shared = [seed for seed in scores if seed in reference]
    if len(shared) > 1:
        pairs = [scores[seed] for seed in shared], [reference[seed] for seed in shared]
        return Gap(paired_difference(*pairs), f"paired over the {len(shared)} seeds they share")
    interval = unpaired_difference(list(scores.values()), list(reference.values()))
    return Gap(interval, f"Welch, {len(scores)} and {len(reference)} unshared seeds")


def config_differences(results: Mapping[str, Result]) -> text.Table:
    configs = [result.settings.flat() for result in results.values()]
    keys = dict.fromkeys(key for config in configs for key in config)
    # In full: rounding could make two different values look the same.
    rows = [[key, *(text.exact(c[key]) if key in c else "" for c in configs)] for key in keys]
    return text.Table(["setting", *results], [row for row in rows if len(set(row[1:])) > 1])


def _check(records: Sequence[RunRecord], figure_path: Path) -> None:
    if len(records) < 2:
        raise UserError("compare needs at least two REFs.")
    if figure_path.suffix.lower() not in _FIGURE_SUFFIXES:
        raise UserError(f"The figure {figure_path} must end in {', '.join(_FIGURE_SUFFIXES)}.")


def _scores(result: Result, tested: bool) -> ScoresBySeed:
    seeds = [repeat.seed for repeat in result.repeats]
    validation = [repeat.validation_return for repeat in result.repeats]
    return dict(zip(seeds, result.test_returns if tested else validation, strict=True))


def _overview(
    records: Sequence[RunRecord],
    results: Mapping[str, Result],
    scores: Mapping[str, ScoresBySeed],
    measure: str,
) -> text.Table:
    rows = [
        [
            label,
            text.short_ref(record.run_id),
            text.score(fmean(scores[label].values())),
            span(mean_interval(list(scores[label].values()))),
            str(len(result.repeats)),
            text.count(result.env_steps),
            text.duration(result.seconds),
            result.backend,
            record.name,
        ]
        for record, (label, result) in zip(records, results.items(), strict=True)
    ]
    header = ["", "REF", measure, "95% interval", "seeds", "steps", "time", "back end", "name"]
    return text.Table(header, rows)


def _caveats(results: Mapping[str, Result], tested: bool) -> list[str]:
    caveats = []
    if not tested:
        untested = ", ".join(label for label, result in results.items() if not result.test_returns)
        caveats.append(
            f"No test return for {untested}, so every score here is a validation return. "
            "Those episodes chose the policies, which flatters them."
        )
    labels_only = {"name": "", "threshold": None}
    first, *others = (result.settings.env.flat() | labels_only for result in results.values())
    if any(env != first for env in others):
        caveats.append("The envs differ, so these are scores on different tasks.")
    return caveats


def _describe(gap: Gap, label: str, reference: str) -> str:
    interval = gap.interval
    mean = text.score(interval.mean, "+")
    if not is_bounded(interval):
        return (
            f"{mean}. A single training seed gives no interval, so this may be luck. "
            "Train both with repeats=5 to find out."
        )
    better = label if interval.mean > 0 else reference
    meaning = "It could be zero." if 0 in interval else f"{better} is better."
    return f"{mean} (95% interval {span(interval, '+')}; {gap.method}). {meaning}"
