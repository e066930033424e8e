# @package _global_
env:
  name: humanoid
  id: Humanoid-v5
  threshold: null
budget:
  steps: 20_000_000
