# @package _global_
# These settings were chosen without a search, from trainings of 120M steps. Small noise matters most.
defaults:
  - override /env: bipedal_walker_hardcore

budget:
  steps: 1_600_000_000
policy:
  hidden: [40, 40]
train:
  sharpness: 1
  bias_scale: 0.12
  action_scale: 1
  max_episode_steps: 900 # A walker that is stuck would use up the other 1,100.
validation:
  episodes: 256
switchover: 0
restarts: false
l2_decay: 0.03
nes:
  sigma: 0.06
  learning_rate: 0.008
  final_sigma_share: 0.5
  final_rate_share: 0.2
  momentum: 0.8
  rank_share: 1
  population_size: 320
  starts: 1
