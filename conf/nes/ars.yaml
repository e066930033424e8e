defaults:
  - nes
  - _self_

name: ars
sigma: 0.6
learning_rate: 0.25
