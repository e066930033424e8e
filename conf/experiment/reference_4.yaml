# @package _global_
# L2 decay.
defaults:
  - reference_3
  - _self_

l2_decay: 0.01
