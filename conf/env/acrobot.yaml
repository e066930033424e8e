# @package _global_
env:
  name: acrobot
  id: Acrobot-v1
  threshold: -100
budget:
  steps: 20_000_000
