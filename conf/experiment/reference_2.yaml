# @package _global_
# Does textbook DE do worse with a hidden layer of 16 units?
defaults:
  - reference_1
  - _self_
  - override /policy: mlp
