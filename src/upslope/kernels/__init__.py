"""Pure mathematics over arrays, compiled by Numba."""
