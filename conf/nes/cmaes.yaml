defaults:
  - nes
  - _self_

name: cmaes
learning_rate: 1.0
