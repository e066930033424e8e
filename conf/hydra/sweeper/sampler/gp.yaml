_target_: optuna.samplers.GPSampler
seed: null
