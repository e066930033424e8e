"""Our DE beside SciPy's on three test functions, for the same number of evaluations.

python benchmarks/functions.py
"""

import numpy as np
from scipy.optimize import differential_evolution, rosen

import evosearch

SEEDS, SIZE, MEMBERS, GENERATIONS = 20, 10, 40, 250
START = np.full(SIZE, 2.0)
FUNCTIONS = {
    "sphere": lambda x: x @ x,
    "Rosenbrock": rosen,
    "Rastrigin": lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(),
}


def ours(f, seed, name):
    settings = {"de": {"name": name}, "switchover": 1, "budget": {"generations": GENERATIONS}}
    return -evosearch.maximize(lambda x: -f(x), START, seed=seed, **settings).value


def scipys(f, seed, updating):
    """With its defaults for F and CR, which are ours, from a population drawn as ours is."""
    population = np.random.default_rng(seed).normal(START, 2, (MEMBERS, SIZE))
    population[0] = START
    options = {"maxiter": GENERATIONS - 1, "tol": 0, "polish": False, "updating": updating}
    return differential_evolution(f, [(-20, 20)] * SIZE, init=population, rng=seed, **options).fun


if __name__ == "__main__":
    sides = {
        "our `best1bin`": (ours, "best1bin"),
        "our `shade`": (ours, "shade"),
        "SciPy, deferred updating": (scipys, "deferred"),
        "SciPy, immediate updating": (scipys, "immediate"),
    }
    print(f"| Optimiser | {' | '.join(FUNCTIONS)} |\n|{'---|' * (len(FUNCTIONS) + 1)}")
    for label, (minimise, option) in sides.items():
        cells = []
        for f in FUNCTIONS.values():
            values = [minimise(f, seed, option) for seed in range(SEEDS)]
            cells.append("{:.2g} ({:.2g} to {:.2g})".format(*np.percentile(values, [50, 25, 75])))
        print(f"| {label} | {' | '.join(cells)} |", flush=True)
