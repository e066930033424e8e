defaults:
  - nes
  - _self_

name: es
sigma: 0.4
learning_rate: 0.5
