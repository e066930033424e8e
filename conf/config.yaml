# Later entries beat earlier ones, and the command line beats them all.
defaults:
  - _self_
  - default_sweeper
  - hybrid
  - env: lunar_lander
  - policy: mlp
  - de: best1bin
  - nes: nes
  - train: default
  - validation: default
  - search: null
  - experiment: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

# What an env has when no preset describes it.
env:
  name: null
  id: null
  factory: null
  compiled: null
  kwargs: {}
  wrappers: []
  max_episode_steps: null
  threshold: null
  metrics: []
  action_masks: true
budget:
  steps: 1_000_000
  generations: null
  strict: true

# What one set of episodes adds to env.kwargs and env.wrappers. Here, so that a preset can set them.
train:
  kwargs: {}
  wrappers: []
validation:
  kwargs: {}
  wrappers: []
test:
  kwargs: {}
  wrappers: []
  episodes: 100
seed: 0
repeats: 1
init: null
backend: auto
workers: auto

# The store is the only record. Hydra's own copies of the command line could hold passwords.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: mlruns/launcher
    subdir: .
