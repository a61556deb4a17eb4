"""Compiling, caching, timing and threading kernels. The mathematics is in `kernels`."""
