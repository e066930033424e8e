# @package _global_
env:
  name: lunar_lander_continuous
  id: LunarLanderContinuous-v3
  threshold: 200
budget:
  steps: 10_000_000
