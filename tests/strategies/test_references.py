"""SNES, PGPE, ARS and SHADE, step by step beside plain references of their published formulae."""

import math
from itertools import product

import numpy as np
import pytest
from scipy import stats
from sized_settings import sized

from evosearch.strategies.catalogue import make
from evosearch.strategies.shade import SHADE

SIZE, MEMBERS, GENERATIONS = 6, 12, 15
START, SIGMA, RATE, DECAY = np.linspace(-1, 2, SIZE), 0.4, 0.3, 0.05


def score(x):
    return -(np.arange(1, len(x) + 1) * (x - 0.7) ** 2).sum()


def snes(centre, sigma):
    """Schaul et al. (2011), with the utilities of Wierstra et al. (2014)."""
    weights = [max(0, math.log(MEMBERS / 2 + 1) - math.log(k)) for k in range(1, MEMBERS + 1)]
    utilities = [weight / sum(weights) - 1 / MEMBERS for weight in weights]
    sigma_rate = (3 + math.log(SIZE)) / (5 * math.sqrt(SIZE))
    while True:
        members = yield centre, sigma
        draws = [(x - centre) / sigma for x in sorted(members, key=score, reverse=True)]
        for_centre = sum(u * s for u, s in zip(utilities, draws, strict=True))
        for_sigma = sum(u * (s**2 - 1) for u, s in zip(utilities, draws, strict=True))
        centre = centre + RATE * (sigma * for_centre - DECAY * centre)
        sigma = sigma * np.exp(sigma_rate / 2 * for_sigma)


def pgpe(centre, sigma):
    """Sehnke et al. (2010) with symmetric sampling, on centred ranks, and Adam for the centre."""
    first = second = 0
    for step in range(1, GENERATIONS + 1):
        members = yield centre, sigma
        ranks = (stats.rankdata([score(x) for x in members]) - 1) / (MEMBERS - 1) - 0.5
        pairs = list(zip(members - centre, ranks, ranks[MEMBERS // 2 :], strict=False))
        gradient = np.mean([e / sigma * (plus - minus) / 2 for e, plus, minus in pairs], axis=0)
        spread = [(plus + minus) / 2 * (e**2 - sigma**2) / sigma for e, plus, minus in pairs]
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        adam = first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
        centre = centre + RATE * (1 - 0.9 * step / GENERATIONS) * (adam - DECAY * centre)
        sigma = np.clip(sigma + 0.2 * np.mean(spread, axis=0), 0.8 * sigma, 1.2 * sigma)
    yield centre, sigma


def ars(centre, sigma):
    """V1-t of Mania et al. (2018), which keeps the directions with the highest returns."""
    while True:
        members = yield centre, sigma
        directions = (members[: MEMBERS // 2] - centre) / sigma
        tried = [(score(centre + sigma * d), score(centre - sigma * d), d) for d in directions]
        top = sorted(tried, key=lambda trial: -max(trial[:2]))[: MEMBERS // 4]
        deviation = np.std([trial[:2] for trial in top])
        step = sum((plus - minus) * d for plus, minus, d in top) / (len(top) * deviation)
        centre = centre + RATE * (step - DECAY * centre)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("definition", [snes, pgpe, ars])
def test_a_refiner_follows_its_definition(definition, seed):
    changes = {"population_size": MEMBERS, "sigma": SIGMA, "learning_rate": RATE}
    settings = sized(
        f"nes={definition.__name__}", "nes.momentum=0.9", "nes.final_rate_share=0.1"
    ).nes.replace(changes)
    ours, reference = make(settings, DECAY, np.float32(START), None), definition(START, SIGMA)
    centre, sigma = next(reference)
    for step in range(1, GENERATIONS + 1):
        noise = np.random.default_rng([seed, step]).standard_normal((MEMBERS // 2, SIZE), "f")
        expected = np.vstack([centre + sigma * noise, centre - sigma * noise])
        members = ours.ask(np.random.default_rng([seed, step]))
        assert members == pytest.approx(expected, abs=1e-4)
        ours.tell(np.array([score(x) for x in members]), step / GENERATIONS)
        centre, sigma = reference.send(expected)
    assert ours.favourites(1)[0] == pytest.approx(centre, abs=1e-4)


class WatchedSHADE(SHADE):
    def mutate(self, rng):
        self.mutants, self.probabilities = super().mutate(rng)
        return self.mutants, self.probabilities


def scored_shade(members, size):
    population = np.random.default_rng(0).standard_normal((members, size), np.float32)
    settings = sized("de.rescore=false").de.replace({"_target_": WatchedSHADE})
    shade = make(settings, 0, population[0], np.random.default_rng(0))
    shade.population = population
    shade.tell(np.array([score(x) for x in shade.ask(None)]), 0)
    return shade


def explain(mutant, i, parents, archive):
    """The F for which this is a current-to-pbest/1 mutant, and whether it needs the archive."""
    x, pool = parents[i], [*parents, *archive]
    elite = sorted(parents, key=score)[-len(parents) // 5 :]
    for r2, r1, best in product(range(len(pool)), range(len(parents)), elite):
        if len({i, r1, r2}) == 3:
            pull = best - x + parents[r1] - pool[r2]
            factor = (mutant - x) @ pull / (pull @ pull)
            if factor > 0 and np.abs(x + factor * pull - mutant).max() < 1e-5:
                return factor, r2 >= len(parents)
    pytest.fail("No members give this mutant.")


def test_shade_follows_its_definition():
    """Tanabe and Fukunaga (2013). Each F is read back from its mutant."""
    shade, rng = scored_shade(10, 30), np.random.default_rng(1)
    parents, archive, memory, slot, from_archive = (
        shade.population.copy(),
        [],
        [(0.5, 0.5)] * 10,
        0,
        0,
    )
    for _ in range(14):
        children = shade.ask(rng)
        assert ((children == parents) | (children == shade.mutants)).all()
        explained = [explain(v, i, parents, archive) for i, v in enumerate(shade.mutants)]
        shade.tell(np.array([score(x) for x in children]), 0)
        successes = []
        for i, (factor, is_archived) in enumerate(explained):
            from_archive += is_archived
            if (gain := score(children[i]) - score(parents[i])) > 0:
                successes.append((gain, factor, shade.probabilities[i, 0]))
                archive.append(parents[i].copy())
                parents[i] = children[i]
        if successes:
            gain, f, cr = np.transpose(successes)
            memory[slot] = (gain @ f**2) / (gain @ f), (gain @ cr) / gain.sum()
            slot = (slot + 1) % len(memory)
        assert np.array_equal(shade.population, parents)
        assert shade._memory == pytest.approx(np.roll(memory, -slot, axis=0), abs=1e-4)
    assert 0.25 < from_archive / 140 < 0.6  # A full archive is as large as the population.


def test_shade_draws_f_and_cr_around_what_it_remembers():
    shade = scored_shade(2000, 200)
    shade._memory[:] = 0.2, 0.6
    children = shade.ask(np.random.default_rng(1))
    factors, probabilities = shade._factors, shade.probabilities[:, 0]
    cauchy = stats.cauchy(0.2, 0.1)
    below_one = (cauchy.cdf(factors[factors < 1]) - cauchy.cdf(0)) / (cauchy.cdf(1) - cauchy.cdf(0))
    assert stats.kstest(below_one, "uniform").pvalue > 0.01
    assert factors.min() > 0
    assert np.mean(factors == 1) == pytest.approx(cauchy.sf(1) / cauchy.sf(0), abs=0.015)
    assert stats.kstest(probabilities, stats.norm(0.6, 0.1).cdf).pvalue > 0.01
    crossed = (children != shade.population).mean(axis=1)
    assert np.abs(crossed - probabilities).mean() < 0.04
