name: best1bin
mutation_factor: 0.5
crossover_probability: 0.5
population_size: 32
episodes: 2
sigma: 1.0
rescore: true
l2_decay: null
