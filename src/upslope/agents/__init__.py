"""Agents for people who run their own loop around their own PyTorch module."""

from upslope.errors import require

require("torch", "upslope.agents", "torch")

from upslope.agents.a2c import A2CAgent  # noqa: E402
from upslope.agents.es import ESAgent  # noqa: E402
from upslope.agents.sampling_key import SamplingKey  # noqa: E402

__all__ = ["A2CAgent", "ESAgent", "SamplingKey"]
