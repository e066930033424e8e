"""From noisy trials to a winner.

The best score of a study is mostly its luckiest. So the winner is the trial of which the model
expects most, given all the trials. Its reported score then comes from held-out seeds.
"""

from collections.abc import Sequence

import numpy as np

from evosearch.results.records import Choice
from evosearch.tuning.evidence import evidence_of
from evosearch.tuning.model import ScoreModel, on_one_thread
from evosearch.tuning.space import Space
from evosearch.tuning.trials import Trial, finished_count

_FEWEST_FOR_NOISE = 6


@on_one_thread()
def choose(space: Space, trials: Sequence[Trial], repeats: int = 0) -> Choice:
    """At least one trial must be complete."""
    _, evidence, rows = evidence_of(space, trials)
    model = ScoreModel(evidence)
    means = model.predict(evidence.points)[0]
    # By their settings, or rounding would set apart two trials of the same ones.
    by_key = {trial.key: float(mean) for trial, mean in zip(rows, means, strict=True)}
    expected = {trial.number: by_key[trial.key] for trial in rows if trial.scores}
    # A tie goes to the earliest trial, so the defaults keep their place, however often retrained.
    top, width = max(expected.values()), float(np.ptp(evidence.scores))
    winner = min(number for number, mean in expected.items() if mean >= top - 1e-9 * width)
    winner = next(t.number for t in trials if t.key == trials[winner].key and t.scores)

    noise = None
    if len(rows) >= _FEWEST_FOR_NOISE:
        # Among good settings only, as bad ones often vary more.
        predicted, surprise = model.left_out()
        noise = float(np.sqrt(np.mean(surprise[predicted >= np.median(predicted)] ** 2)))
    by_number = [expected.get(trial.number) for trial in trials]
    return Choice(finished_count(trials), winner, by_number, noise, repeats)
