_target_: optuna.samplers.TPESampler
seed: null
