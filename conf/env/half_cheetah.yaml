# @package _global_
env:
  name: half_cheetah
  id: HalfCheetah-v5
  threshold: 4800
budget:
  steps: 5_000_000
