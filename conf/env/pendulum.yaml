# @package _global_
env:
  name: pendulum
  id: Pendulum-v1
  threshold: null
budget:
  steps: 60_000_000
