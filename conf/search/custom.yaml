# @package _global_
# Searches only what you sweep on the command line. Every other search builds on this file.
search:
  name: null # null: the env and a hash of all that affects results
  trials: 40 # a total: raise it to extend a study
  trial_share: auto # of the budget; auto shortens trials only where that is worth it
  timeout: null # seconds, the test of the winner included
  space: {} # key or group: a sweep in Hydra's syntax, or a list of choices
  envs: [] # presets or Gymnasium ids, to find one setting for all of them
  sampler: noise_aware # noise_aware, tpe, gp, cmaes, random, grid, or Optuna's module:Class
  objective: return # return, auc, pareto, or one of env.metrics
  enqueue: [] # settings to try first: [{switchover: 0.2, l2_decay: 0.01}]
  from: null # a study whose best settings are tried first
  save: null # a file for the winner's settings, such as conf/experiment/tuned.yaml
  final_repeats: 6 # held-out seeds for winner and baseline
  hang_timeout: 3600 # seconds without a finished generation that fail a training
  retries: 5 # reruns of a training whose process was killed
  lease: 60 # seconds of silence after which others take over a process's work
  storage: null # null: a journal under mlruns/; or a journal's path, or a database URL
