name: nes
_target_: null # a strategy of your own, as module:Class
sigma: 0.9
learning_rate: 0.3
final_sigma_share: 0.18
final_rate_share: 0.08
optimizer: null
momentum: auto
rank_share: auto
population_size: auto
episodes: 1
starts: auto
race_share: 0.25
l2_decay: null
