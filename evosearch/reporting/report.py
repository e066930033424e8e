"""The reports of a study and of a run."""

import math
import shlex
from pathlib import Path
from typing import Any

from evosearch.core.seeds import EpisodeSet
from evosearch.core.tags import Tag
from evosearch.reporting import (
    explanation,
    figures,
    page,
    plotting,
    search_figures,
    summary,
    text,
    trials,
    video,
)
from evosearch.reporting.listing import trials_table
from evosearch.reporting.trials import leader, trial_name
from evosearch.reporting.verdict import Verdict, has_result, judge, noise_of, result_of
from evosearch.results.records import RunRecord, StudyRecord
from evosearch.results.training import Result

_SHOWN_TRIALS = 12


def write_report(study: StudyRecord, path: Path, *, run_own_code: bool = False) -> None:
    """`run_own_code` lets the animation build an env or a policy from the user's own modules."""
    verdict, ranked = judge(study), trials.ranking(study)
    outcome, results = verdict.outcome, _featured(study, verdict)
    with plotting.styled(plotting.PAGE):
        noise = outcome.selection.noise if outcome else None
        pictures = _search_pictures(study) | _training_pictures(results, noise)
        curves = (figures.learning_curves(part.results) for part in verdict.envs.values())
        pictures |= page.embed({f"env-{index}": figure for index, figure in enumerate(curves)})
    settings = {"default": study.settings.flat()}
    if outcome:
        pictures |= _animation(outcome.winner, run_own_code)
        settings = {"winner": outcome.winner.settings.flat()} | settings
    commands = summary.study_commands(study)
    if arguments := study.run.tags.get(Tag.COMMAND):
        commands = {text.command(*shlex.split(arguments)): "run or resume this search"} | commands
    page.write(
        "study.html.jinja",
        path,
        title=study.name,
        record=study.run,
        study=study,
        verdict=verdict,
        tested_refs=summary.TESTED_REFS,
        featured=next(iter(results), None),
        pictures=pictures,
        chosen=trials.settings_table(study, outcome.selection.trial if outcome else leader(study)),
        gist=explanation.gist(study),
        effects=explanation.ordered_effects(study),
        effects_table=explanation.effects_table(study),
        tally=trials.tally(study),
        legend=trials.legend(study, ranked),
        trials=trials_table(study, ranked),
        folded={
            i for i, t in enumerate(ranked) if i >= _SHOWN_TRIALS and not trials.marks(study, t)
        },
        finalists=_finalists_table(study),
        settings=[_settings_table(settings), _settings_table({"value": _search_settings(study)})],
        commands=commands,
    )


def write_run_report(record: RunRecord, path: Path) -> None:
    result, noise = result_of(record), noise_of(record)
    with plotting.styled(plotting.PAGE):
        pictures = _training_pictures({record.env: result}, noise)
    page.write(
        "run.html.jinja",
        path,
        title=record.name,
        record=record,
        verdict=Verdict(summary.run_headline(result, noise), summary.run_findings(result)),
        pictures=pictures | _animation(result, run_own_code=False),
        repeats=_repeats_table(result),
        settings=[_settings_table({"value": result.settings.flat()})],
        commands=summary.run_commands(record),
    )


def _featured(study: StudyRecord, verdict: Verdict) -> dict[str, Result]:
    """The only results that are read, however long the study. The first is the one to beat."""
    if study.search.envs:  # Each env gets a figure of its own.
        return {}
    if outcome := verdict.outcome:
        return outcome.results
    references = [t for t in study.trials if t.reference and t.state == "complete"]
    shown = [best, *references] if (best := leader(study)) else []
    return {trial_name(trial): result_of(trial.run) for trial in shown if has_result(trial.run)}


def _search_pictures(study: StudyRecord) -> dict[str, str]:
    if not search_figures.scored_trials(study):
        return {}
    drawn = {"history": search_figures.history(study)}
    for effect in explanation.ordered_effects(study):
        drawn[f"effect-{effect.key}"] = search_figures.effect(study, effect)
    if front := search_figures.pareto_front(study):
        drawn["pareto"] = front
    return page.embed(drawn)


def _training_pictures(results: dict[str, Result], noise: float | None) -> dict[str, str]:
    if not results:
        return {}
    first = next(iter(results.values()))
    drawn = {"curves": figures.learning_curves(results), "gap": figures.held_out_gap(first)}
    if len(first.test_returns) > 1:
        drawn["seeds"] = figures.scores_by_seed(results, noise)
    return page.embed(drawn)


def _animation(result: Result, run_own_code: bool) -> dict[str, str]:
    env, policy = result.settings.env_of(EpisodeSet.TEST), result.policy.settings
    named = env.factory, env.compiled, env.wrappers, policy.target
    needs_own_code = any(named) or ":" in (env.id or "")
    picture = None if needs_own_code and not run_own_code else video.animate(result)
    return {"animation": page.data_uri("webp", picture)} if picture else {}


def _finalists_table(study: StudyRecord) -> text.Table:
    """Only studies of evosearch 0.1 have any."""
    by_number = {str(trial.number): trial for trial in study.trials}
    rows: list[list[text.Cell]] = [
        [
            trial_name(trial),
            trial.score,
            run.metrics.get("objective") if run.state == "complete" else run.state,
            text.short_ref(run.run_id),
        ]
        for selection in study.selections[-1:]
        for run in sorted(selection.finalists, key=lambda r: -r.metrics.get("objective", -math.inf))
        if (trial := by_number.get(run.tags.get(Tag.TRIAL, "")))
    ]
    return text.Table(["finalist", "tuning score", "on fresh seeds", "REF"], rows)


def _repeats_table(result: Result) -> text.Table:
    rows: list[list[text.Cell]] = [
        [
            str(index),
            repeat.validation_return,
            repeat.test_return,
            *repeat.test_metrics.values(),
            text.count(repeat.steps),
            text.duration(repeat.seconds),
            "saved" if repeat is result.saved_repeat else "",
        ]
        for index, repeat in enumerate(result.repeats)
    ]
    metrics = (f"test {name}" for name in result.test_metrics)
    return text.Table(["repeat", "validation", "test", *metrics, "steps", "time", ""], rows)


def _search_settings(study: StudyRecord) -> dict[str, Any]:
    """Without the storage URL, which may hold a password."""
    return {f"search.{k}": value for k, value in study.search.flat().items() if k != "storage"}


def _settings_table(columns: dict[str, dict[str, Any]]) -> text.Table:
    keys = dict.fromkeys(key for flat in columns.values() for key in flat)
    rows = [[key, *(text.exact(flat.get(key, "")) for flat in columns.values())] for key in keys]
    return text.Table(["key", *columns], rows)
