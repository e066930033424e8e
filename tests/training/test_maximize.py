import numpy as np
import pytest
from scipy.optimize import differential_evolution, rosen
from scipy.stats import mannwhitneyu

import evosearch
from evosearch.errors import UserError


def sphere(x):
    return float(x @ x)


def rastrigin(x):
    return float((x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum())


def test_defaults_find_the_top_and_keep_the_shape():
    target = np.array([[3.0, -2.0], [0.5, 7.0]])
    best = evosearch.maximize(lambda x: -((x - target) ** 2).sum(), np.zeros((2, 2)))
    assert best.x == pytest.approx(target, abs=1e-4)
    assert best.value == -((best.x - target) ** 2).sum()


@pytest.mark.parametrize("switchover", [0, 0.5, 1])
def test_counts_every_call_and_ignores_nan(switchover):
    calls = []

    def f(x):
        calls.append(x)
        return np.nan if x[0] < 0.9 else -sphere(x - 1)

    best = evosearch.maximize(f, [2, 2], switchover=switchover, budget={"steps": 2000})
    assert 2000 <= best.evaluations == len(calls) < 2050
    assert best.x == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("x0", "settings", "message"),
    [
        ([], {}, "x0"),
        ("abc", {}, "x0"),
        ([0], {"de": {"mutation_factor": [1, 0.5]}}, "de.mutation_factor.*smaller number first"),
        ([np.nan], {}, "x0"),
        ([0], {"env": "cartpole"}, "no setting env"),
        ([0], {"nes": {"sigam": 1}}, "nes.sigma"),
        ([0], {"switchover": 2}, "switchover"),
    ],
)
def test_refuses_bad_input(x0, settings, message):
    with pytest.raises(UserError, match=message):
        evosearch.maximize(sphere, x0, **settings)


@pytest.mark.parametrize("f", [sphere, rosen, rastrigin])
def test_de_is_as_good_as_scipys_at_equal_evaluations(f):
    """Same F, CR, population, spread and number of calls; both update once a generation."""
    ours, theirs = [], []
    for seed in range(12):
        start = np.full(5, 2.0)
        budget = {"generations": 50}
        best = evosearch.maximize(lambda x: -f(x), start, switchover=1, seed=seed, budget=budget)
        population = np.random.default_rng(seed).normal(start, 2.0, (40, 5))
        reference = differential_evolution(
            f, [(-20, 20)] * 5, init=population, maxiter=49, tol=0, polish=False,
            updating="deferred", rng=seed,
        )  # fmt: skip
        assert best.evaluations == reference.nfev + 1  # ours also scores x0 first
        ours.append(-best.value)
        theirs.append(reference.fun)
    assert mannwhitneyu(ours, theirs, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize("de", ["best1bin", "shade", "textbook"])
@pytest.mark.parametrize("outside", [np.nan, -np.inf])
def test_a_generation_of_nan_replaces_no_parent(de, outside):
    def best(penalty):
        def f(x):
            return -1000 - sphere(x - 3) if sphere(x) < 1 else penalty

        return evosearch.maximize(f, np.zeros(5), de={"name": de}, switchover=1).value

    assert best(outside) == pytest.approx(best(-1e30))


@pytest.mark.parametrize("f", [[0, 0], lambda x: x, lambda x: None])
def test_refuses_what_is_not_a_function_to_one_number(f):
    with pytest.raises(UserError, match=r"function first|one number"):
        evosearch.maximize(f, [0, 0])


def test_an_empty_section_or_an_array_is_like_its_plain_form():
    short = {"budget": {"steps": 300}}
    plain = evosearch.maximize(sphere, [1, 2], de={"mutation_factor": [0.4, 0.6]}, **short)
    bounds = np.array([0.4, 0.6])
    other = evosearch.maximize(sphere, [1, 2], de={"mutation_factor": bounds}, nes={}, **short)
    assert other.x.tolist() == plain.x.tolist()
