"""Keeping float32 whole on a GPU, so that a network gives there what it gives on the CPU."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

import torch


@contextlib.contextmanager
def _cudnn_without_tf32() -> Iterator[None]:
    """PyTorch 2.9 added a switch for each operation, and refuses to read the old one while they disagree with it."""
    cudnn = torch.backends.cudnn
    switches = [getattr(cudnn, name, None) for name in ("conv", "rnn")]
    before = [(switch, switch.fp32_precision) for switch in switches if switch and hasattr(switch, "fp32_precision")]

    def choose(switch: object, precision: str) -> None:
        if switch.fp32_precision != precision:  # type: ignore[attr-defined]
            switch.fp32_precision = precision  # type: ignore[attr-defined]

    with contextlib.ExitStack() as undo:
        for switch, precision in before:
            undo.callback(choose, switch, precision)
        with contextlib.suppress(RuntimeError):
            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        for switch, _ in before:
            choose(switch, "ieee")
        yield


class _FullPrecision:
    """Inside, cuDNN does not round its inputs to TF32's 10 bits, as it does by default.

    The flags belong to the process, so the last thread to leave puts them back. Matrix products are left alone:
    they use TF32 only if the user asked for it.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._undo.enter_context(_cudnn_without_tf32())
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


full_precision = _FullPrecision()
