"""Finding the GPU, and sending arrays to it."""

from __future__ import annotations

import importlib.util

import torch

from upslope.errors import UsageError
from upslope.interfaces import Array

_TRITON = importlib.util.find_spec("triton") is not None  # PyTorch's CUDA builds for Linux bring it


def cuda() -> torch.device:
    if not torch.cuda.is_available():
        cause = "it finds no GPU" if torch.backends.cuda.is_built() else "it was built without CUDA"
        raise UsageError(f"PyTorch {torch.__version__} cannot use the device cuda: {cause}. Use --device cpu.")
    return torch.device("cuda", torch.cuda.current_device())


def has_triton(tensor: torch.Tensor) -> bool:
    return _TRITON and tensor.is_cuda


def upload(array: Array, device: torch.device) -> torch.Tensor:
    """A copy on the device. Going through pinned memory, it does not wait for the work queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device, copy=True)
