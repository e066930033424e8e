# An override in config.yaml itself would beat an experiment's choice of sweeper.
defaults:
  - override /hydra/sweeper: evosearch
