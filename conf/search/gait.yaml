# @package _global_
# For walking: how long a training episode lasts, and how far NES moves. Its trials are slow, so few.
defaults:
  - custom
  - _self_

search:
  trials: 16
  space:
    train.max_episode_steps: tag(log, int(interval(200, 1600)))
    nes.sigma: tag(log, interval(0.2, 1.2))
    nes.learning_rate: tag(log, interval(0.06, 0.4))
    l2_decay: tag(log, interval(0.005, 0.08))
