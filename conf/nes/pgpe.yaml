defaults:
  - nes
  - _self_

name: pgpe
sigma: 0.5
learning_rate: 0.25
