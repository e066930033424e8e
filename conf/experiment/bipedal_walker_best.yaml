# @package _global_
# The winner, to three digits, of:
#   evosearch -m search=gait env=bipedal_walker budget.steps=8000000 seed=20270113 workers=1
# For the longer training it has a larger population and more momentum, and plays whole episodes.
defaults:
  - override /env: bipedal_walker

budget:
  steps: 200_000_000
policy:
  hidden: [32]
train:
  sharpness: 1
  bias_scale: 0.12
  action_scale: 1
validation:
  episodes: 256
switchover: 0
restarts: false
l2_decay: 0.103
nes:
  sigma: 0.0684
  learning_rate: 0.0196
  final_sigma_share: 0.18
  final_rate_share: 0.08
  momentum: 0.85
  rank_share: 1
  population_size: 192
  starts: 1
