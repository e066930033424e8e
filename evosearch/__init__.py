"""Hyperparameter search for evolutionary reinforcement learning."""
