# A grid without `search=`, an Optuna study with it.
_target_: hydra_plugins.evosearch_sweeper.EvosearchSweeper
_recursive_: false
params: null # key: a sweep or a value, as on the command line
