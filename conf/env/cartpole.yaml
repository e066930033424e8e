# @package _global_
env:
  name: cartpole
  id: CartPole-v1
  threshold: 475
budget:
  steps: 300_000
