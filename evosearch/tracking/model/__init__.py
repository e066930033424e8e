"""A policy as an MLflow model."""
