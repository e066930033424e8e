# @package _global_
# For walking. A gait is lost under the noise and the sharp units that suit a lander, so this
# searches NES alone, with small steps from a smooth network.
defaults:
  - custom
  - _self_

search:
  trials: 36
  final_repeats: 10
  space:
    switchover: [0]
    nes.starts: [1]
    policy.hidden: [[32]]
    train.sharpness: [1]
    train.action_scale: [1]
    train.max_episode_steps: tag(log, int(interval(600, 1600)))
    nes.sigma: tag(log, interval(0.03, 0.12))
    nes.learning_rate: tag(log, interval(0.008, 0.035))
    l2_decay: tag(log, interval(0.05, 0.25))
