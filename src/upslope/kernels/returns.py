"""From the rewards of T steps by N environments to advantages and value targets."""

from __future__ import annotations

from upslope.interfaces import FILLER, RUNNING, TERMINATED, TRUNCATED, Array
from upslope.jit.compiling import kernel


@kernel
def gae(
    rewards: Array,
    outcomes: Array,
    values: Array,
    final_values: Array,
    offset: float,
    scale: float,
    gamma: float,
    lam: float,
    advantages: Array,
    targets: Array,
) -> None:
    """Generalised advantage estimation (Schulman et al., 2016).

        delta_t = r_t + gamma * V(s_t+1) - V(s_t)        A_t = delta_t + gamma * lam * A_t+1

    Either kind of episode end cuts the trace. Only a time limit bootstraps, from the true final observation.
    A value v stands for a return of offset + scale * v, and the results are in the same units.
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
            level = offset if outcomes[t, n] == TERMINATED else offset * (1 - gamma)
            target = (rewards[t, n] - level) / scale + gamma * future
            targets[t * envs + n] = target
            advantages[t * envs + n] = target - values[t, n, 0]


@kernel
def bellman_sums(
    rewards: Array, outcomes: Array, values: Array, final_values: Array, scale: float, gamma: float
) -> tuple[int, int, float]:
    """The count of steps, that of terminations, and the sum of r + gamma * V' - V, where V is scale * value."""
    steps, terminations, errors = 0, 0, 0.0
    for t in range(len(rewards)):
        for n in range(rewards.shape[1]):
            if outcomes[t, n] != FILLER:
                ended = outcomes[t, n] == TERMINATED
                future = 0.0 if ended else values[t + 1, n, 0] if outcomes[t, n] == RUNNING else final_values[t, n, 0]
                errors += rewards[t, n] + scale * (gamma * future - values[t, n, 0])
                steps, terminations = steps + 1, terminations + ended
    return steps, terminations, errors
