# @package _global_
env:
  id: tower:Tower-v0
  kwargs:
    demand: 2022.csv
  metrics: [is_success]
validation:
  kwargs:
    demand: 2023.csv
test:
  kwargs:
    demand: 2024.csv
budget:
  steps: 500_000
