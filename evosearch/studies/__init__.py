"""Searches and grids. The only importer of Optuna."""
