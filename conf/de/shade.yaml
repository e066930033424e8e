defaults:
  - best1bin
  - _self_

name: shade
