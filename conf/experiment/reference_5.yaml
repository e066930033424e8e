# @package _global_
# The hybrid: 50 generations of DE, then 50 of NES.
defaults:
  - reference_4
  - _self_

switchover: 0.5
