"""The engine for MLPs, compiled by Numba."""
