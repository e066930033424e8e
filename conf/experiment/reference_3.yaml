# @package _global_
# A low crossover probability, to suit the larger network.
defaults:
  - reference_2
  - _self_

de:
  crossover_probability: 0.05
