"""Hydra's config groups, shipped as the package evosearch.conf."""
