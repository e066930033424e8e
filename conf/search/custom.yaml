# @package _global_
# Searches only what you sweep on the command line. Every other search builds on this file.
repeats: 3 # tuning seeds, shared by all trials

search:
  name: null # null: the env and a hash of all that affects results
  trials: 40 # a total: raise it to extend a study
  trial_share: 0.25 # of the budget; finalists, winner and baseline get all of it
  timeout: null # seconds, final selection and testing included
  space: {} # key or group: a sweep in Hydra's syntax, or a list of choices
  sampler: tpe # tpe, gp, cmaes, random, grid
  pruner: behind # behind, none
  objective: return # return, auc, pareto
  enqueue: [] # settings to try first: [{switchover: 0.2, l2_decay: 0.01}]
  from: null # a study whose best settings are tried first
  finalists: 3 # best trials that are retrained beside the defaults
  selection_repeats: 4 # fresh seeds for each finalist
  final_repeats: 6 # untouched seeds for winner and baseline
  hang_timeout: 3600 # seconds without a finished generation that fail a training
  retries: 5 # reruns of a training whose process was killed
  lease: 60 # seconds of silence after which others take over a process's work
  storage: null # null: a journal under mlruns/; or a journal's path, or a database URL
