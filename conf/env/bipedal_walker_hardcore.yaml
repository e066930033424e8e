# @package _global_
env:
  name: bipedal_walker_hardcore
  id: BipedalWalkerHardcore-v3
  threshold: 300
budget:
  steps: 200_000_000
train:
  wrappers: # The 100 points that a fall costs would teach it to stand still. Tests count them.
    - _target_: gymnasium.wrappers.ClipReward
      min_reward: -1
