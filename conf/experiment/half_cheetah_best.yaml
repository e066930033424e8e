# @package _global_
# ARS and its three settings are those of the best-scoring trial in a search of 18. Its trainings had
# 2.5M steps and one start, and its space was:
#   nes=nes,ars 'nes.sigma=tag(log,interval(0.015,0.15))'
#   'nes.learning_rate=tag(log,interval(0.005,0.06))' 'nes.population_size=range(8,49,8)'
defaults:
  - override /env: half_cheetah
  - override /policy: linear
  - override /nes: ars

budget:
  steps: 9_000_000
train:
  bias_scale: 1
  action_scale: 1
validation:
  episodes: 16
switchover: 0
restarts: false
l2_decay: 0
nes:
  sigma: 0.104
  learning_rate: 0.06
  population_size: 32
  starts: 2
  race_share: 0.5
