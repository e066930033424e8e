# The keys of Hydra's own Optuna sweeper, which run as a search. A null leaves our default.
defaults:
  - evosearch
  - sampler: default
  - _self_

direction: maximize
n_trials: null # search.trials
n_jobs: null # workers
study_name: null # search.name
storage: null # search.storage
