# @package _global_
# Textbook DE with 16 hidden units.
defaults:
  - reference_1
  - _self_
  - override /policy: mlp
