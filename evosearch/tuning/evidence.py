"""A study's trials as the model takes them, to choose its winner and to explain it."""

import json
from collections.abc import Sequence

import numpy as np

from evosearch.tuning.cube import Cube
from evosearch.tuning.model import Evidence
from evosearch.tuning.space import Space
from evosearch.tuning.trials import Trial, ranked

_MOST_TRAININGS = 1000  # The model's cost grows with the cube of their number.


def evidence_of(space: Space, trials: Sequence[Trial]) -> tuple[Cube, Evidence, list[Trial]]:
    """One row for each training, with its trial. A trial that failed counts as the worst.

    Values from outside the space make one more choice, after the cube's keys, if there are any.
    """
    most = _MOST_TRAININGS // max(len(trial.scores) for trial in trials) // 2 + 1
    kept = {t.number: t for t in (*trials[:1], *ranked(trials)[:most], *trials[-most:])}
    worst = min(score for trial in kept.values() for score in trial.scores)
    rows = [
        (trial, score)
        for _, trial in sorted(kept.items())
        if trial.scores or (trial.finished and trial.params)  # One whose run was lost has none.
        for score in trial.scores or [worst]
    ]
    cube = Cube({dimension.key: dimension.distribution for dimension in space})
    start = cube.point(space.nearest(trials[0].params))
    points = np.array([cube.point(space.nearest(trial.params), start) for trial, _ in rows])
    others = [json.dumps(space.outside(trial.params), sort_keys=True) for trial, _ in rows]
    kinds, is_choice = np.unique(others, return_inverse=True)[1], cube.is_choice
    if kinds.any():
        points, is_choice = np.column_stack([points, kinds]), np.append(is_choice, True)
    shares, scores = np.array([(trial.share, score) for trial, score in rows]).T
    return cube, Evidence(points, shares, scores, is_choice), [trial for trial, _ in rows]
