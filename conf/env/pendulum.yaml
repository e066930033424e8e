# @package _global_
env:
  name: pendulum
  id: Pendulum-v1
  threshold: null
budget:
  steps: 30_000_000
