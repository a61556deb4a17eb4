"""PPO's clipped surrogate."""

from __future__ import annotations

from upslope.jit.compiling import inline
from upslope.objectives import PPOObjective


@inline
def surrogate(objective: PPOObjective, log_prob: float, ratio: float, advantage: float) -> tuple[float, float, bool]:
    clipped = min(max(ratio, 1 - objective.clip_range), 1 + objective.clip_range)
    if clipped * advantage < ratio * advantage:
        return -clipped * advantage, 0.0, True
    return -ratio * advantage, -ratio * advantage, clipped != ratio
