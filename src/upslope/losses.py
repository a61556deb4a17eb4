"""The built-in losses, to call or copy from your own `loss(model, batch) -> (loss, metrics)`."""

from upslope.errors import require

require("torch", "upslope.losses", "torch")

from upslope.engines.torch.losses import Batch, a2c_loss, ppo_loss  # noqa: E402

__all__ = ["Batch", "a2c_loss", "ppo_loss"]
