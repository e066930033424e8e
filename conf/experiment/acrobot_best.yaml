# @package _global_
# The winner, to three digits and under evosearch 0.1, of a search with the other settings here pinned:
#   evosearch -m search=custom experiment=acrobot_best search.trials=10 \
#     'l2_decay=tag(log,interval(1e-4,0.003))' 'nes.sigma=interval(0.3,0.7)' \
#     'nes.final_sigma_share=interval(0.05,0.3)'
defaults:
  - override /env: acrobot

budget:
  steps: 120_000_000
policy:
  hidden: [16, 16]
train:
  normalise: false
  sharpness: 1
  bias_scale: 1
  action_scale: 1
validation:
  episodes: 1024
switchover: 0
restarts: false
l2_decay: 0.000122
nes:
  sigma: 0.35
  learning_rate: 0.2
  final_sigma_share: 0.204
  final_rate_share: 0.1
  momentum: 0.9
  rank_share: 1
  population_size: 128
  episodes: 4
  starts: 2
  race_share: 0.5
