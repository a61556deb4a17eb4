"""A small pass costs more to launch than to compute, so its launches are recorded once and replayed as one."""

from __future__ import annotations

import gc
from collections.abc import Callable

import torch
from torch import Tensor

from upslope.interfaces import Array
from upslope.kernels.torch.devices import upload


class Graphed:
    """`function` of arrays like `example`. It must run the same operations on the same memory each time."""

    def __init__(self, function: Callable[[Tensor], Tensor], example: Array, device: torch.device) -> None:
        self._input, self._graph = upload(example, device), torch.cuda.CUDAGraph()
        gc.collect()  # freeing an earlier run's graph would break the recording
        # Not `torch.cuda.graph`, which waits for the whole device and so breaks another thread's recording.
        stream = torch.cuda.Stream(device)
        stream.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(stream):
            function(self._input)  # cuDNN and cuBLAS cannot set themselves up while they are recorded
            stream.synchronize()
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._output = function(self._input)
            finally:
                self._graph.capture_end()

    def __call__(self, array: Array) -> Array:
        self._input.copy_(torch.from_numpy(array))
        self._graph.replay()
        return self._output.numpy(force=True)
