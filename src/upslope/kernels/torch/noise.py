"""The noise of evolution strategies, added to a tensor wherever it lives."""

from __future__ import annotations

import torch

from upslope.interfaces import Array
from upslope.kernels import noise
from upslope.kernels.torch import devices


def add(x: torch.Tensor, keys: Array, scales: Array, start: int = 0) -> None:
    """As `kernels.noise.add`, over the elements of `x` in row order."""
    if devices.has_triton(x):
        from upslope.kernels.torch import triton_noise

        x.copy_(triton_noise.add(x.contiguous(), keys, scales, start))  # free where `x` is contiguous
    elif x.is_cpu and x.dtype == torch.float32 and x.is_contiguous():
        noise.add(x.numpy().reshape(-1), keys, scales, start)
    else:
        step = torch.zeros(x.shape, dtype=torch.float32, device="cpu")
        noise.add(step.numpy().reshape(-1), keys, scales, start)
        x += step.to(x.device)
