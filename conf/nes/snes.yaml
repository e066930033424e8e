defaults:
  - nes
  - _self_

name: snes
learning_rate: 1.0
