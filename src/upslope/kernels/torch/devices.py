"""Finding the GPU, and sending arrays to it."""

from __future__ import annotations

import functools
import warnings

import torch

from upslope.errors import UsageError
from upslope.interfaces import Array


def cuda() -> torch.device:
    if not torch.cuda.is_available():
        cause = "it finds no GPU" if torch.backends.cuda.is_built() else "it was built without CUDA"
        raise UsageError(f"PyTorch {torch.__version__} cannot use the device cuda: {cause}. Use --device cpu.")
    return torch.device("cuda", torch.cuda.current_device())


def has_triton(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda and _triton_runs(tensor.device)


@functools.cache
def _triton_runs(device: torch.device) -> bool:
    """PyTorch's CUDA builds for Linux bring Triton, but it also needs a C compiler and Python's headers."""
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except Exception as error:
        warnings.warn(f"Triton cannot run here, so upslope takes slower paths on the GPU: {error}", stacklevel=2)
        return False
    return torch.cuda.get_device_capability(device) >= (7, 0)


def upload(array: Array, device: torch.device) -> torch.Tensor:
    """A copy on the device. Going through pinned memory, it does not wait for the work queued there."""
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor.to(device, copy=True)
    pinned = torch.empty_like(tensor, pin_memory=True)
    pinned.numpy()[...] = array  # torch would copy on every core, and its threads then spin in the environments' way
    return pinned.to(device, non_blocking=True)
