defaults:
  - nes
  - _self_

name: ars
learning_rate: 0.05
