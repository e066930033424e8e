# @package _global_
env:
  name: bipedal_walker
  id: BipedalWalker-v3
  threshold: 300
budget:
  steps: 100_000_000
