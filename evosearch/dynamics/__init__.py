"""Tasks compiled with Numba, one a file."""
