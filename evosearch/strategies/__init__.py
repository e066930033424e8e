"""Optimisers that ask and are told about a matrix of weights, one algorithm a file."""
