"""From the rewards of T steps by N environments to advantages and value targets."""

from __future__ import annotations

from upslope.interfaces import RUNNING, TRUNCATED, Array
from upslope.jit.compiling import kernel
from upslope.kernels.elementary import clip


@kernel
def gae(
    rewards: Array,
    outcomes: Array,
    values: Array,
    final_values: Array,
    limit: float,
    scale: float,
    gamma: float,
    lam: float,
    advantages: Array,
    targets: Array,
) -> None:
    """Generalised advantage estimation (Schulman et al., 2016), on rewards clipped, then scaled.

        delta_t = r_t + gamma * V(s_t+1) - V(s_t)        A_t = delta_t + gamma * lam * A_t+1

    Either kind of episode end cuts the trace. Only a time limit bootstraps, from the true final observation.
    """
    steps, envs = rewards.shape
    for t in range(steps - 1, -1, -1):
        for n in range(envs):
            future = 0.0
            if outcomes[t, n] == RUNNING:
                future = values[t + 1, n, 0]
                if t + 1 < steps:
                    future += lam * advantages[(t + 1) * envs + n]
            elif outcomes[t, n] == TRUNCATED:
                future = final_values[t, n, 0]
            target = clip(rewards[t, n], -limit, limit) / scale + gamma * future
            targets[t * envs + n] = target
            advantages[t * envs + n] = target - values[t, n, 0]
