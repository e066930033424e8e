# @package _global_
# Does L2 decay help DE, and is NES alone (switchover=0) still better?
defaults:
  - reference_3
  - _self_

l2_decay: 0.01
