# @package _global_
env:
  name: bipedal_walker_hardcore
  id: BipedalWalkerHardcore-v3
  threshold: 300
budget:
  steps: 200_000_000
