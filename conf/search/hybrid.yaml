# @package _global_
# How DE explores, and when it hands over to NES.
defaults:
  - custom
  - _self_

search:
  space:
    switchover: interval(0, 1)
    de.mutation_factor: interval(0.2, 1.0)
    de.crossover_probability: tag(log, interval(0.02, 0.9))
    l2_decay: tag(log, interval(1e-4, 0.2))
