defaults:
  - best1bin
  - _self_

name: currenttobest1bin
