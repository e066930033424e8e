"""What the report and the summary say about each key."""

from dataclasses import replace

import numpy as np
import pytest
from made_up_records import make_effect, make_run, make_study, make_trials, make_wide_study

from evosearch.reporting.explanation import effects_table, gist
from evosearch.reporting.summary import print_study
from evosearch.results.records import TrialRecord
from evosearch.tuning.effects import effects
from evosearch.tuning.space import read_space
from evosearch.tuning.trials import Trial


def study_with(root, *found):
    return make_study(root, make_trials(root, 9), effects=lambda: list(found))


def test_a_clear_effect_has_its_size_interval_and_good_values(tmp_path):
    number = make_effect("l2_decay", [0.001, 0.01, 0.02, 0.1], [100, 219, 220, 150])
    choice = make_effect("policy", ["gru", "mlp", "linear"], [50, 10, 49], is_choice=True)
    assert gist(study_with(tmp_path, number, choice)) == [
        "l2_decay moves the score by 120 (95% interval 60 to 180). Good values: 0.01 to 0.02.",
        "policy moves the score by 40 (95% interval 20 to 60). Good values: gru, linear.",
    ]


def test_nothing_is_claimed_for_an_effect_that_is_not_clear(tmp_path):
    unclear = make_effect("l2_decay", [0.001, 0.0123], [0, 200], is_clear=False)
    (sentence,) = gist(study_with(tmp_path, unclear))
    assert (
        sentence == "No key's effect can be told from noise in 9 trials. More trials may show one."
    )
    study = study_with(tmp_path, unclear, make_effect("switchover", [0, 0.5, 1], [1, 9, 1]))
    assert gist(study)[1].startswith("No other key's effect")
    assert effects_table(study).rows == [["switchover", "8", "4 to 12", "0.5", "0.5"]]


@pytest.mark.parametrize(
    ("key", "values", "words"),
    [
        ("l2_decay", [0.01, 0.2], "0.2, is at the high end of its range"),
        ("l2_decay", [0.2, 1e-4], "goes lower, and add search.from=a-study"),
        ("nes.population_size", [32, 64], "a range that goes higher"),
        ("switchover", [1.0, 0.0], "is as low as this key can go"),
        ("switchover", [0.0, 1.0], "is as high as this key can go"),
        ("switchover", [0.0, 0.5], "a range that goes higher"),
    ],
)
def test_a_range_is_to_be_widened_only_where_it_can_be(tmp_path, key, values, words):
    """The second value is the better one."""
    effect = make_effect(key, sorted(values), [9 * (v == values[1]) for v in sorted(values)])
    assert words in gist(study_with(tmp_path, effect))[0]


def test_few_or_equal_scores_explain_nothing(tmp_path):
    assert "too few trials" in gist(study_with(tmp_path))[0]
    study = study_with(tmp_path, make_effect("l2_decay", [0.1, 0.2], [0, 1e-9]))
    study = replace(study, trials=tuple(replace(trial, score=500.0) for trial in study.trials))
    assert gist(study) == ["All 9 trials scored the same, so no key made a difference."]


def test_the_summary_has_the_gist(tmp_path, capsys):
    study = make_wide_study(tmp_path)
    print_study(study)
    assert "\n".join(gist(study)) in capsys.readouterr().out


def test_the_models_own_effects_name_the_key_that_matters(tmp_path):
    study, random, trials = make_study(tmp_path, []), np.random.default_rng(0), []
    space, run = read_space(study.search.space), make_run(tmp_path)
    for number in range(40):
        params = {dimension.key: dimension.at(random.random()) for dimension in space}
        score = random.normal(-200 * params["switchover"], 20)
        trials.append(Trial(number, params, state="complete", scores=(score,)))
    records = [TrialRecord(t.number, t.state, t.params, t.score, None, run) for t in trials]
    study = replace(study, trials=tuple(records), effects=lambda: effects(space, trials))
    ((key, size, *_),) = effects_table(study).rows
    assert (key, float(size)) == ("switchover", pytest.approx(200, abs=40))
