normalise: true
max_episode_steps: null
