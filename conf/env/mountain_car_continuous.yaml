# @package _global_
env:
  name: mountain_car_continuous
  id: MountainCarContinuous-v0
  threshold: 90
budget:
  steps: 10_000_000
