# @package _global_
# Can textbook DE cope with a sparse reward?
defaults:
  - reference_1
  - _self_
  - override /env: mountain_car

de:
  mutation_factor: [0.7, 1.0]
  crossover_probability: 0.0675
