# @package _global_
env:
  name: hopper
  id: Hopper-v5
  threshold: 3800
budget:
  steps: 5_000_000
