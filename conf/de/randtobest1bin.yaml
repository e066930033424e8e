defaults:
  - best1bin
  - _self_

name: randtobest1bin
