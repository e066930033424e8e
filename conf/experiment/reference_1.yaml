# @package _global_
# Does textbook DE quickly train a good linear policy?
# The other reference experiments are changes to this one. docs/results.md has the answers.
defaults:
  - override /env: lunar_lander
  - override /policy: linear
  - override /de: textbook

switchover: 1
l2_decay: 0
budget:
  generations: 100
train:
  normalise: false
validation:
  keep: last
de:
  mutation_factor: 0.5
  crossover_probability: 0.7
nes: # as many episodes a generation as DE has
  population_size: 256
  episodes: 5
  starts: 1
