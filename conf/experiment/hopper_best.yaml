# @package _global_
# The three settings of ARS are those of the best-scoring trial in a search of 14. Its trainings had
# 1.5M steps and one start, and its space was:
#   'nes.sigma=tag(log,interval(0.015,0.2))' 'nes.learning_rate=tag(log,interval(0.005,0.1))'
#   'nes.population_size=range(8,65,8)'
defaults:
  - override /env: hopper
  - override /policy: linear
  - override /nes: ars

budget:
  steps: 6_500_000
train:
  bias_scale: 1
  action_scale: 1
  kwargs:
    healthy_reward: 0 # The bonus for staying alive would teach it to stand still.
validation:
  episodes: 16
switchover: 0
restarts: false
l2_decay: 0
nes:
  sigma: 0.0481
  learning_rate: 0.0211
  population_size: 8
  starts: 4
  race_share: 0.5
