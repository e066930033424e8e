# @package _global_
defaults:
  - override /policy: module

env:
  id: catch:Catch-v0
  kwargs:
    size: 5
    gusts: 0.05
  wrappers:
    - _target_: catch:MoveCost
      cost: 0.01
policy:
  _target_: network:ConvNet
  channels: 8
budget:
  steps: 40_000
