"""The kernels over PyTorch tensors: Numba on the CPU, Triton on CUDA, and torch itself anywhere else."""
