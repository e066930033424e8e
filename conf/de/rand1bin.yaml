defaults:
  - best1bin
  - _self_

name: rand1bin
