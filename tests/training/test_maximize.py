import math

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
    assert best.evaluations == len(calls) == 2000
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


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("x0", "top"), [([0], [1000]), ([1e9, 1e9], [2e9 + 0.25, 2e9 - 3])])
def test_finds_a_far_optimum_in_float64(x0, top, seed):
    best = evosearch.maximize(lambda x: -sphere(x - top), x0, seed=seed, budget={"steps": 6000})
    assert best.x == pytest.approx(top, rel=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_the_units_of_each_axis_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    units = rng.choice([-1, 1], 3) * 10 ** rng.uniform(-9, 12, 3)
    x0 = units * rng.choice([0, -3, 50], 3)
    best = evosearch.maximize(lambda x: -sphere(x / units - 1), x0, budget={"steps": 4000})
    assert best.x / units == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("settings", [{"switchover": 0}, {"de": {"name": "shade"}}])
def test_every_strategy_gets_the_units(settings):
    units = np.array([1e-9, 1e12])
    best = evosearch.maximize(
        lambda x: -sphere(x / units - 1), [0, 0], budget={"steps": 3000}, **settings
    )
    assert best.x / units == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("f", "top"),
    [
        (lambda x: -rosen(x / [1e-9, 1e9]), [1e-9, 1e9]),
        (lambda x: np.exp(-sphere(x / 1e-9 - 3)), [3e-9, 3e-9]),
        (lambda x: -1e4 * (x[0] - x[1]) ** 2 - (x.sum() - 2e6) ** 2, [1e6, 1e6]),
        (lambda x: -sphere(np.log(x / [1e-7, 1e9])) if min(x) > 0 else -np.inf, [1e-7, 1e9]),
    ],
    ids=["curved valley", "narrow bump", "diagonal valley", "bounded domain"],
)
def test_awkward_shapes_at_awkward_scales(f, top):
    x0 = [0, 0] if np.isfinite(f(np.zeros(2))) else [1, 1]
    assert evosearch.maximize(f, x0, budget={"steps": 8000}).x == pytest.approx(
        top, rel=1e-4, abs=0
    )


@pytest.mark.parametrize("steps", [1, 2, 7, 100])
@pytest.mark.parametrize("f", [sphere, lambda x: 0.0], ids=["unbounded", "flat"])
def test_a_budget_is_a_limit(f, steps):
    assert evosearch.maximize(f, np.ones(30), budget={"steps": steps}).evaluations == steps


def test_a_function_may_write_to_its_argument():
    def f(x):
        x -= 3
        return -sphere(x)

    assert evosearch.maximize(f, [0], budget={"steps": 1500}).x == pytest.approx(3)


def test_a_function_that_overflows_far_away_is_not_a_failure():
    best = evosearch.maximize(lambda x: 1 / (1 + math.exp(-x[0])), [50], budget={"steps": 200})
    assert best.value == 1
