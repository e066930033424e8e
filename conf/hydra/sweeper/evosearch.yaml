# A grid without `search=`, an Optuna study with it.
_target_: hydra_plugins.evosearch_sweeper.EvosearchSweeper
