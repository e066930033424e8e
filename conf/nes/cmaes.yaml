defaults:
  - nes
  - _self_

name: cmaes
sigma: 0.5
learning_rate: 1.0
