"""LunarLander-v3 without Box2D."""
