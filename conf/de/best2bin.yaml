defaults:
  - best1bin
  - _self_

name: best2bin
