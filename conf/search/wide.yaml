# @package _global_
# The hybrid space, with NES's settings and the sizes of both populations.
defaults:
  - hybrid
  - _self_

search:
  trials: 80
  space:
    de.population_size: tag(log, int(interval(16, 256)))
    nes.population_size: range(32, 513, 32)
    nes.sigma: tag(log, interval(0.02, 0.6))
    nes.learning_rate: tag(log, interval(0.01, 0.3))
