"""Results and studies with chosen scores, so that a test knows what a report has to say."""

import shlex
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np

from evosearch.config.compose import Recipe, compose
from evosearch.envs.description import describe
from evosearch.policies.network import build_network
from evosearch.policies.normaliser import Normaliser
from evosearch.results.records import Effect, RunRecord, Selection, StudyRecord, TrialRecord
from evosearch.results.training import Point, Repeat, Result
from evosearch.tracking import artifacts
from evosearch.tuning.space import read_space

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
    """As evosearch 0.1 made it, with a finalist. Without baseline scores, the defaults won."""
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
        effects=list,
    )
    return replace(study, **fields)


def make_effect(key, values, means, *, is_clear=True, is_choice=False):
    """Good values are within a tenth of the size from the best."""
    size, best = float(np.ptp(means)), int(np.argmax(means))
    ends = {0: "low", len(values) - 1: "high"}
    return Effect(
        key, size, size / 2 if is_clear else 0.0, 1.5 * size, is_clear, values[best],
        good=[v for v, mean in zip(values, means, strict=True) if mean >= max(means) - size / 10],
        edge=ends.get(best) if is_clear and not is_choice else None,
        is_choice=is_choice, values=list(values), means=list(means),
        margins=[size / 4] * len(means),
    )  # fmt: skip


def make_wide_study(root):
    """Forty trials of eight keys, every other one on half the budget. Trial 30 won, though it ranks
    far down, and it alone sets a ninth key."""
    search = _search()
    space = search.space | {
        "de.population_size": "tag(log,int(interval(16,256)))",
        "nes.population_size": "32,64,128,256,512",
        "nes.sigma": "tag(log,interval(1e-5,0.6))",
        "nes.learning_rate": "tag(log,interval(0.01,0.3))",
    }
    dimensions, random, trials = read_space(space), np.random.default_rng(0), []
    for number in range(40):
        params = {d.key: d.at(random.uniform(0.1, 0.9)) for d in dimensions}
        params |= {"policy.hidden": [64, 64]} if number == 30 else {}
        trial = TrialRecord(
            number, "complete", params, 300.0 - 3.7 * number, None if number else "defaults",
            make_run(root, role="trial"), share=1 - number % 2 / 2,
            expected=260.0 - abs(number - 30),
        )  # fmt: skip
        trials.append(trial)
    effects = []
    for rank, d in enumerate(dimensions):
        values = list(d.options) or [d.at(position) for position in np.linspace(0, 1, 11)]
        means = 250 - (80 - 9 * rank) * np.linspace(-0.2 * rank, 1, len(values)) ** 2 / (1 + rank)
        effects.append(
            make_effect(d.key, values, means, is_clear=rank in (0, 3, 5), is_choice=bool(d.options))
        )
    selection = make_selection(root, trials[30], [480, 500, 310, 490, 475], [400, 480, 90, 420, 99])
    command = shlex.join(["-m", "search=hybrid", *(f"{k}={v}" for k, v in space.items()), "seed=7"])
    return make_study(
        root, trials, [replace(selection, finalists=(), noise=150.0)],
        run=make_run(root, role="study", tags={"evosearch.command": command}),
        search=search.model_copy(update={"space": space}), effects=lambda: effects,
    )  # fmt: skip


@cache
def _search():
    return Recipe(("env=cartpole", "search=hybrid")).search()
