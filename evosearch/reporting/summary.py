"""The last thing a command prints: the score, the REF and what to type next."""

from collections.abc import Sequence

from evosearch.reporting import text
from evosearch.reporting.explanation import gist
from evosearch.reporting.grids.findings import print_groups
from evosearch.reporting.grids.groups import Grid
from evosearch.reporting.listing import print_verdict, trials_table
from evosearch.reporting.trials import is_winner, leader, legend, ranking, tally
from evosearch.reporting.verdict import caveats, describe_score, judge
from evosearch.results.records import RunRecord, StudyRecord
from evosearch.results.training import Result

_TOP_TRIALS = 5
TESTED_REFS = (
    "These REFs are new trainings of a trial's settings, on held-out seeds. The trial's own REF "
    "is the training that gave its tuning score."
)

Commands = dict[str, str]
"""Each shell line, with what it does."""


def print_run(record: RunRecord, result: Result) -> None:
    text.say(f"\n{run_headline(result)}", "bold")
    for finding in run_findings(result):
        text.say(finding)
    _close(record.run_id, run_commands(record))


def print_study(study: StudyRecord) -> None:
    verdict = judge(study)
    text.say(f"\nStudy {study.name}. Trials: {tally(study)}.\n")
    top = [t for i, t in enumerate(ranking(study)) if i < _TOP_TRIALS or is_winner(study, t)]
    trials_table(study, top).print()
    text.say(" ".join(legend(study, top)), "dim")
    text.say("\n" + "\n".join(gist(study)) + "\n")
    if verdict.scores:
        verdict.scores.print()
        text.say(f"{TESTED_REFS}\n", "dim")
    print_verdict(verdict)
    _close(_study_ref(study) or study.run.run_id, study_commands(study))


def print_grid(parent: RunRecord, children: Sequence[RunRecord]) -> None:
    complete = sum(child.state == "complete" for child in children)
    runs = text.plural(len(children), "run")
    text.say(f"\nGrid {parent.name}: {complete:,} of {runs} complete.\n", "bold")
    print_groups(Grid.of(child for child in children if not child.deleted))
    _close(parent.run_id, grid_commands(parent))


def run_headline(result: Result, noise: float | None = None) -> str:
    if result.test_returns:
        return f"Test return {describe_score(result.test_returns, noise)}."
    scores = [repeat.validation_return for repeat in result.repeats]
    return f"Validation return {describe_score(scores)}. This run was not tested."


def run_findings(result: Result) -> list[str]:
    findings = metric_findings(result)
    if result.test_returns:
        episodes = text.plural(result.settings.test.episodes, "fresh episode")
        findings.append(
            f"Tested in Gymnasium on {episodes} for each seed. "
            f"Validation return {text.score(result.validation_return)}."
        )
    if len(result.test_returns) > 1:
        saved = text.score(result.saved_repeat.test_return)
        findings.append(f"The saved policy, chosen on validation, has test return {saved}.")
    cost = f"{text.count(result.env_steps)} steps in {text.duration(result.seconds)}"
    findings.append(f"Trained on {result.settings.env.name}: {cost}, {result.backend} back end.")
    return findings + caveats(result)


def metric_findings(result: Result) -> list[str]:
    """Each of `env.metrics`, as the headline has the return."""
    return [
        f"Test {name} {describe_score(result.test_values(name))}." for name in result.test_metrics
    ]


def run_commands(record: RunRecord) -> Commands:
    return {
        text.command("ui", record.run_id): "see it in MLflow",
        text.command("report", record.run_id): "write one HTML page",
        **_policy_commands(record.run_id),
    }


def grid_commands(parent: RunRecord) -> Commands:
    ref = parent.run_id
    return {
        text.command("ui", ref): "browse the runs in MLflow",
        text.command("list", ref, "--rows", "runs"): "list each run with its REF",
        text.command("report", ref): "write one HTML page",
        text.command("export", ref, f"export-{text.short_ref(ref)}"): "write tables and figures",
    }


def study_commands(study: StudyRecord) -> Commands:
    commands = {
        text.command("ui", study.name): "compare the trials in MLflow",
        text.command("report", study.name): "write one HTML page",
        text.command("list", study.name): "rank every trial",
    }
    ref = _study_ref(study)
    return commands | _policy_commands(ref) if ref else commands


def _study_ref(study: StudyRecord) -> str | None:
    """A run id, not the study's name: that moves to a new winner when the study is extended."""
    if study.selections:
        return study.selections[-1].winner.run_id
    best = leader(study)
    return best.run.run_id if best else None


def _policy_commands(ref: str) -> Commands:
    return {
        text.command("evaluate", ref): "score the policy on new episodes",
        text.command("reproduce", ref): "train again and check the weights",
        text.command("export", ref, f"export-{text.short_ref(ref)}"): "take it away",
    }


def _close(ref: str, commands: Commands) -> None:
    text.say(f"\nREF {ref}", "bold")
    text.say("Next:")
    for line in commands:
        text.say(f"  {line}", "cyan")
