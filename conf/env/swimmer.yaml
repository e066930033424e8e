# @package _global_
env:
  name: swimmer
  id: Swimmer-v5
  threshold: 360
budget:
  steps: 3_000_000
