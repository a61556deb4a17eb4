"""Drop-in optimizers and a scheduler for PyTorch, and (privately) the trainer's own."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from upslope.errors import require

if TYPE_CHECKING:
    from upslope.optim.torch_plateau import ReduceLROnPlateau
    from upslope.optim.torch_rmsprop import RMSprop, RMSpropTF

__all__ = ["RMSprop", "RMSpropTF", "ReduceLROnPlateau"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:  # the trainer imports this package too, and must not pay for PyTorch
        if name not in __all__:
            raise AttributeError(f"module 'upslope.optim' has no attribute {name!r}")
        require("torch", f"upslope.optim.{name}", "torch")
        home = "torch_rmsprop" if name.startswith("RMSprop") else "torch_plateau"
        return getattr(importlib.import_module(f"upslope.optim.{home}"), name)
