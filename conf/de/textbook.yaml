# A parent keeps the score that it first got, so under noise the lucky ones survive.
defaults:
  - best1bin
  - _self_

rescore: false
population_size: 256
episodes: 5
