name: best1bin
_target_: null # a strategy of your own, as module:Class
mutation_factor: 0.5
crossover_probability: 0.5
population_size: auto
episodes: 1
sigma: 2.0
rescore: true
l2_decay: null
