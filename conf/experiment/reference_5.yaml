# @package _global_
# Is 50 generations of DE followed by 50 of NES better than DE alone?
defaults:
  - reference_4
  - _self_

switchover: 0.5
