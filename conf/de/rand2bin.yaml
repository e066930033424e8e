defaults:
  - best1bin
  - _self_

name: rand2bin
