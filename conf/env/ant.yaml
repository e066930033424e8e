# @package _global_
env:
  name: ant
  id: Ant-v5
  threshold: 6000
budget:
  steps: 20_000_000
