# @package _global_
# Does textbook DE quickly train a good linear policy?
# The other reference experiments are changes to this one. docs/results.md has the answers.
defaults:
  - override /env: lunar_lander
  - override /policy: linear
  - override /de: textbook

switchover: 1
restarts: false
l2_decay: 0
budget:
  generations: 100
train:
  normalise: false
  sharpness: 1
  bias_scale: 1
  action_scale: 1
validation:
  episodes: 64
  keep: last
de:
  mutation_factor: 0.5
  crossover_probability: 0.7
  sigma: 1.0
nes: # as many episodes a generation as DE has
  population_size: 256
  episodes: 5
  starts: 1
  sigma: 0.3
  learning_rate: 0.2
  final_sigma_share: 0.3
  final_rate_share: 0.1
  momentum: 0.9
  rank_share: 1
