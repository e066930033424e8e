# @package _global_
# For walking. A gait is lost under the noise and the sharp units that suit a lander, so this
# searches NES alone, with small steps from a smooth network.
defaults:
  - custom
  - _self_

search:
  trials: 20
  space:
    switchover: [0]
    nes.starts: [1]
    policy.hidden: [[32]]
    train.sharpness: [1]
    train.action_scale: [1]
    train.max_episode_steps: tag(log, int(interval(400, 1600)))
    nes.sigma: tag(log, interval(0.025, 0.2))
    nes.learning_rate: tag(log, interval(0.008, 0.05))
    l2_decay: tag(log, interval(0.02, 0.25))
