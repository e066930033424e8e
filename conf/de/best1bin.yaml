name: best1bin
mutation_factor: 0.5
crossover_probability: auto
population_size: 32
episodes: 2
sigma: 0.5
rescore: true
l2_decay: null
