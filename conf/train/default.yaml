normalise: true
max_episode_steps: null
sharpness: 11
bias_scale: 0.12
action_scale: 0.4
scale_choices: true
