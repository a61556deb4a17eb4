"""The built-in losses, to call or copy from your own `loss(model, batch) -> (loss, metrics)`."""

from upslope.errors import require

require("torch", "upslope.losses", "torch")

from upslope.engines.torch.losses.a2c import a2c_loss  # noqa: E402
from upslope.engines.torch.losses.actor_critic import Batch  # noqa: E402
from upslope.engines.torch.losses.ppo import ppo_loss  # noqa: E402

__all__ = ["Batch", "a2c_loss", "ppo_loss"]
