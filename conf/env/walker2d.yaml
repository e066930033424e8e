# @package _global_
env:
  name: walker2d
  id: Walker2d-v5
  threshold: null
budget:
  steps: 20_000_000
