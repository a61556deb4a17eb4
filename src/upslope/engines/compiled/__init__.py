"""The engine for multilayer perceptrons, compiled by Numba."""
