"""Each test here runs on a GPU where there is one. Elsewhere the CPU stands in, under Triton's interpreter."""

import os

import pytest
import torch

from upslope.kernels.torch import devices

HAS_GPU = torch.cuda.is_available()
os.environ["TRITON_INTERPRET"] = "0" if HAS_GPU else "1"  # read when a kernel's module is imported


class Device:
    def __init__(self, name, monkeypatch):
        self.name, self._patch = name, monkeypatch

    def __enter__(self):
        """The stand-in holds only inside the block, so that the CPU's own path can give the expected values."""
        if not HAS_GPU:
            self._patch.setattr(devices, "cuda", lambda: torch.device("cpu"))
            self._patch.setattr(devices, "has_triton", lambda tensor: tensor.is_cpu)
        return self.name

    def __exit__(self, *_):
        self._patch.undo()


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request):
    pytest.importorskip("triton", None if HAS_GPU else "3.2")  # before it, the interpreter is wrong under NumPy 2
    if (request.param == "cuda") != HAS_GPU:
        pytest.skip("the GPU itself is tested" if HAS_GPU else "there is no GPU")
    return Device("cuda" if HAS_GPU else "cpu", pytest.MonkeyPatch())
