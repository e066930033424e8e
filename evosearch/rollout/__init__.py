"""Drivers that turn weights and episode seeds into returns."""
