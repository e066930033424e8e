# @package _global_
# Does a low crossover probability help the larger network?
defaults:
  - reference_2
  - _self_

de:
  crossover_probability: 0.05
