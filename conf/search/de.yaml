# @package _global_
# DE alone, tuned as a baseline.
defaults:
  - custom
  - _self_

switchover: 1
search:
  space:
    de.mutation_factor: interval(0.2, 1.0)
    de.crossover_probability: tag(log, interval(0.02, 0.9))
    de.sigma: tag(log, interval(0.2, 4.0))
    l2_decay: tag(log, interval(1e-4, 0.2))
