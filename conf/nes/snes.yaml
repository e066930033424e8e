defaults:
  - nes
  - _self_

name: snes
sigma: 0.5
learning_rate: 0.5
