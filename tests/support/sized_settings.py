"""Settings that a strategy can be made from, without a training around it."""

from evosearch.config.compose import compose
from evosearch.training.sizes import with_sizes


def sized(*overrides):
    return with_sizes(compose("budget.generations=1", *overrides), weights=1)
