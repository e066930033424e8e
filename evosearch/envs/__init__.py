"""Making Gymnasium envs from settings, and checking them."""
