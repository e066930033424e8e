# @package _global_
# Close to the winner of `search=gait`, whose short trainings cannot tell how much a gait will save in
# the end. Trainings of 80M steps chose the second layer and the gentler actions, which save more.
defaults:
  - override /env: bipedal_walker

budget:
  steps: 120_000_000
policy:
  hidden: [40, 40]
train:
  sharpness: 1
  bias_scale: 0.12
  action_scale: 0.4
validation:
  episodes: 128
switchover: 0
restarts: false
l2_decay: 0.05
nes:
  sigma: 0.06
  learning_rate: 0.012
  final_sigma_share: 0.2
  final_rate_share: 0.08
  momentum: 0.85
  rank_share: 1
  population_size: 128
  starts: 1
