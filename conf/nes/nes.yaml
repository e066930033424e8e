name: nes
sigma: 0.2
learning_rate: 0.08
final_sigma_share: 0.5
final_rate_share: 0.1
population_size: 128
episodes: 1
l2_decay: null
