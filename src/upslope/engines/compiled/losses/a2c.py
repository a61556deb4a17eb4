"""The plain policy gradient."""

from __future__ import annotations

from upslope.jit.compiling import inline
from upslope.objectives import A2CObjective


@inline
def surrogate(objective: A2CObjective, log_prob: float, ratio: float, advantage: float) -> tuple[float, float, bool]:
    return -log_prob * advantage, -advantage, False
