# @package _global_
# These settings were chosen by hand, from five trainings of 60M to 150M steps.
defaults:
  - override /env: bipedal_walker_hardcore

budget:
  steps: 600_000_000
policy:
  hidden: [48]
train:
  sharpness: 2
  action_scale: 0.35
  max_episode_steps: 600 # A walker that is stuck would use up the other 1,400.
  wrappers: # The 100 points that a fall costs would teach it to stop at the first obstacle.
    - _target_: gymnasium.wrappers.ClipReward
      min_reward: -1
validation:
  episodes: 96
switchover: 0
restarts: false
l2_decay: 0.01
nes:
  sigma: 0.35
  learning_rate: 0.1
  final_sigma_share: 0.5
  final_rate_share: 0.2
  momentum: 0.8
  rank_share: 1
  population_size: 384
  starts: 1
