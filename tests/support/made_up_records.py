"""Results and studies with chosen scores, so that a test knows what a report has to say."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np

from evosearch.config.compose import Recipe, compose
from evosearch.envs.description import describe
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.results.records import RunRecord, Selection, StudyRecord, TrialRecord
from evosearch.results.training import Point, Repeat, Result
from evosearch.tracking import artifacts

GENERATIONS = 10
DE_GENERATIONS = 4
STEPS_PER_GENERATION = 1000


@cache
def untrained_policy():
    settings = compose("env=cartpole")
    env = describe(settings.env)
    network = build_network(settings.policy, env.observation_space, env.action_space, 0)
    same = Normaliser(np.zeros(4, np.float32), np.ones(4, np.float32))
    return network.save(network.initial_weights(0), same)


def make_result(scores, *, first_seed=0, tested=True, changes=None):
    """Each curve rises evenly to a validation return of its test score plus 10."""
    repeats = []
    for index, score in enumerate(scores):
        curve = tuple(
            Point(
                generation=g,
                steps=g * STEPS_PER_GENERATION,
                phase="de" if g <= DE_GENERATIONS else "nes",
                train_best=score * g / GENERATIONS + 40,
                train_mean=score * g / GENERATIONS - 30,
                validation_return=None if g % 2 else (score + 10) * g / GENERATIONS,
            )
            for g in range(1, GENERATIONS + 1)
        )
        test = score if tested else None
        repeats.append(Repeat(first_seed + index, curve, curve[-1].steps, 1.5, score + 10, test))
    settings = compose("env=cartpole").replace({"repeats": len(scores), **(changes or {})})
    return Result(settings, "compiled", tuple(repeats), untrained_policy(), reproducible=True)


def make_run(root, result=None, **fields):
    """Without a result it has no folder either, so reading its artifacts fails."""
    run_id = uuid.uuid4().hex
    metrics = {}
    if result:
        artifacts.write_result(result, root / run_id)
        metrics = {"validation/return": result.validation_return, "env_steps": result.env_steps}
        metrics |= {"test/return": result.test_return} if result.test_returns else {}
    started = datetime(2025, 3, 4, 5, 6, tzinfo=UTC)
    record = RunRecord(
        run_id, "a run", "cartpole", "run", "complete", started, {}, metrics, {},
        lambda: root / run_id,
    )  # fmt: skip
    return replace(record, **fields)


def make_trials(root, count):
    """Trial 0 is the defaults. Of the others, a higher number has a higher score."""
    random = np.random.default_rng(0)
    defaults = {"switchover": 0.2, "de.mutation_factor": [0.5, 1.0], "l2_decay": 0.0}
    trials = [TrialRecord(0, "complete", defaults, 100.0, "defaults", make_run(root, role="trial"))]
    for number in range(1, count):
        params = {"switchover": number % 5 / 4, "l2_decay": float(10 ** random.uniform(-4, -1))}
        if params["switchover"]:
            params["de.mutation_factor"] = float(random.uniform(0.2, 1))
        state = "pruned" if number % 3 == 0 else "complete"
        run = make_run(root, role="trial", state=state)
        trials.append(TrialRecord(number, state, params, 100.0 + number, None, run))
    return tuple(sorted(trials, key=lambda trial: (trial.state != "complete", -trial.score)))


def make_selection(root, trial, winner, baseline=None):
    """Without baseline scores, the defaults won."""
    won = make_run(root, make_result(winner), role="winner")
    other = make_run(root, make_result(baseline), role="baseline") if baseline else won
    tags = {"evosearch.trial": str(trial.number)}
    finalist = make_run(root, role="finalist", tags=tags, metrics={"objective": 123.4})
    return Selection(trial, (finalist,), won, other)


def make_study(root, trials, selections=(), **fields):
    study = StudyRecord(
        name="a-study",
        run=make_run(root, role="study", name="a-study"),
        settings=compose("env=cartpole"),
        search=_search(),
        trials=tuple(trials),
        selections=tuple(selections),
        provisional=not selections,
        importances=lambda: {"switchover": 0.7, "l2_decay": 0.3},
    )
    return replace(study, **fields)


@cache
def _search():
    return Recipe(("env=cartpole", "search=hybrid")).search()
