# @package _global_
# NES alone, tuned as a baseline.
defaults:
  - custom
  - _self_

switchover: 0
search:
  space:
    nes.sigma: tag(log, interval(0.02, 1.5))
    nes.learning_rate: tag(log, interval(0.01, 0.6))
    nes.final_sigma_share: interval(0.05, 1.0)
    l2_decay: tag(log, interval(1e-4, 0.2))
