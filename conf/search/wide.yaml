# @package _global_
# The hybrid space, with NES's settings and the sizes of both populations.
defaults:
  - hybrid
  - _self_

search:
  trials: 80
  space:
    de.population_size: tag(log, int(interval(6, 128)))
    nes.population_size: tag(log, int(interval(4, 256)))
    nes.sigma: tag(log, interval(0.02, 1.5))
    nes.learning_rate: tag(log, interval(0.01, 0.6))
