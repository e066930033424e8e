defaults:
  - nes
  - _self_

name: pgpe
learning_rate: 0.08
