# @package _global_
env:
  name: mountain_car
  id: MountainCar-v0
  threshold: -110
budget:
  steps: 5_000_000
