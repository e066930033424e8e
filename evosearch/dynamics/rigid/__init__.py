"""Rigid bodies in the plane, by Box2D's rules: what the lander and the walker share."""
