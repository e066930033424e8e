"""The search of commit 26de1ed. run.py runs this file on that commit's code.

Its trials get the steps that its race of finalists leaves. With fewer steps, the race is smaller.
"""

import json
import sys
from dataclasses import replace

from problems import NEWER_KEYS, PROBLEMS

RACES = {10: (1, 2), 20: (2, 3), 40: (3, 4)}  # full trainings in all: finalists, and their seeds


def search(problem, seed):
    from evosearch.studies.plan import effective, make_plan
    from evosearch.studies.samplers import propose
    from evosearch.studies.selection import select
    from evosearch.studies.trials import Trial, clearly_behind

    from evosearch import experiment
    from evosearch.config.compose import Recipe
    from evosearch.tracking.store import Store

    known = {key: value for key, value in problem.start.items() if key not in NEWER_KEYS}
    start = Recipe(values=known | {"seed": seed}).settings()
    sweeps = [f"{key}={sweep}" for key, sweep in problem.space.items()]
    plan = make_plan(Store(create=False), Recipe(("search=custom",), stored=start), sweeps)
    trials, steps, winners = [], 0, {}

    def train(settings, repeat):
        return experiment.run(settings.replace({"seed": settings.seed + repeat}), test=False)

    def race(mark, retrainings):
        if retrainings[0].role == "winner":
            winners[mark] = retrainings[0].trial.params
            return [[0]]
        configs = [plan.recipe.settings(r.trial.params | {"seed": r.seed}) for r in retrainings]
        repeats = range(retrainings[0].repeats)
        return [[train(config, i).validation_return for i in repeats] for config in configs]

    for mark, (finalists, seeds) in RACES.items():
        while steps < (mark - (finalists + 1) * seeds) * problem.steps:
            if len(trials) < len(plan.queue):
                queued = plan.queue[len(trials)]
                trial = Trial(len(trials), queued.params, queued.reference)
            else:
                trial = propose(plan.space, plan.search, trials, seed)
                trial = replace(trial, params=effective(plan.recipe, plan.space, trial.params))
            scores = []
            while len(scores) < 3 and not (
                scores and not trial.reference and clearly_behind(scores, trials)
            ):
                result = train(plan.trial_settings(trial.params), len(scores))
                scores.append(result.validation_return)
                steps += result.env_steps
            state = "complete" if len(scores) == 3 else "pruned"
            trials.append(replace(trial, state=state, scores=tuple(scores)))
        sizes = plan.search.model_copy(update={"finalists": finalists, "selection_repeats": seeds})
        select(trials, sizes, seed, lambda retrainings, mark=mark: race(mark, retrainings))
    return winners


if __name__ == "__main__":
    print(json.dumps([search(PROBLEMS[sys.argv[1]], int(seed)) for seed in sys.argv[2:]]))
