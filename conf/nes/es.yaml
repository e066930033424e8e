defaults:
  - nes
  - _self_

name: es
learning_rate: 0.5
