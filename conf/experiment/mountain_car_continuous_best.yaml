# @package _global_
# The winner, to three digits and under evosearch 0.1, of:
#   evosearch -m search=wide env=mountain_car_continuous budget.steps=100e6 search.trials=60 \
#     search.trial_share=0.2 'de.sigma=tag(log,interval(0.05,1))'
defaults:
  - override /env: mountain_car_continuous

budget:
  steps: 100_000_000
train:
  sharpness: 1
  bias_scale: 1
  action_scale: 1
validation:
  episodes: 1024 # not searched: enough to see a policy that fails once in a hundred
switchover: 0.8
restarts: false
l2_decay: 0.00149
de:
  mutation_factor: 0.506
  crossover_probability: 0.358
  population_size: 19
  episodes: 2
  sigma: 0.0633
nes:
  sigma: 0.0271
  learning_rate: 0.0171
  population_size: 192
  final_sigma_share: 0.3
  final_rate_share: 0.1
  momentum: 0.9
  rank_share: 1
  starts: 2
  race_share: 0.5
