"""Passes over a rollout of T steps by N environments."""

from __future__ import annotations

from upslope.interfaces import FILLER, RUNNING, TRUNCATED, Array, Rollout
from upslope.jit.compiling import kernel
from upslope.kernels.elementary import clip
from upslope.kernels.keys import NEXT, fold


@kernel
def gae(
    rollout: Rollout, limit: float, scale: float, gamma: float, lam: float, advantages: Array, targets: Array
) -> None:
    """Generalised advantage estimation (Schulman et al., 2016), on rewards clipped, then scaled.

        delta_t = r_t + gamma * V(s_t+1) - V(s_t)        A_t = delta_t + gamma * lam * A_t+1

    Either kind of episode end cuts the trace. Only a time limit bootstraps, from the true final observation.
    """
    steps, envs = rollout.rewards.shape
    for t in range(steps - 1, -1, -1):
        for n in range(envs):
            future = 0.0
            if rollout.outcomes[t, n] == RUNNING:
                future = rollout.values[t + 1, n, 0]
                if t + 1 < steps:
                    future += lam * advantages[(t + 1) * envs + n]
            elif rollout.outcomes[t, n] == TRUNCATED:
                future = rollout.final_values[t, n, 0]
            target = clip(rollout.rewards[t, n], -limit, limit) / scale + gamma * future
            targets[t * envs + n] = target
            advantages[t * envs + n] = target - rollout.values[t, n, 0]


@kernel
def tally(
    rollout: Rollout, limit: float, gamma: float, running: Array, finished: Array, rows: Array
) -> tuple[int, int, float]:
    """Carry each environment's `running` (return, length, discounted return) through a rollout.

    Lists the real transitions in `rows` and each ended episode's (return, length) in the columns of
    `finished`. Gives both counts, and the sum of the squared discounted returns.
    """
    rewards, outcomes = rollout.rewards, rollout.outcomes
    steps, envs = rewards.shape
    real, ended, squares = 0, 0, 0.0
    for t in range(steps):
        for n in range(envs):
            if t == 0 and rollout.restarted[n]:
                running[n, 0] = running[n, 1] = running[n, 2] = 0.0
            if outcomes[t, n] == FILLER:
                continue
            rows[real] = t * envs + n
            real += 1
            running[n, 0] += rewards[t, n]
            running[n, 1] += 1
            running[n, 2] = gamma * running[n, 2] + clip(rewards[t, n], -limit, limit)
            squares += running[n, 2] * running[n, 2]
            if outcomes[t, n] != RUNNING:
                finished[0, ended], finished[1, ended] = running[n, 0], running[n, 1]
                ended += 1
                running[n, 0] = running[n, 1] = running[n, 2] = 0.0
    return real, ended, squares


@kernel
def append_actions(rollout: Rollout, episodes: Array, lengths: Array, actions: Array) -> None:
    """Follow each environment's episode key and actions through a rollout. Actions that do not fit are only counted."""
    steps, envs = rollout.outcomes.shape
    for n in range(envs):
        if rollout.restarted[n]:
            episodes[n], lengths[n] = fold(episodes[n], NEXT), 0
        for t in range(steps):
            if rollout.outcomes[t, n] == RUNNING:
                for part in range(actions.shape[2] if lengths[n] < actions.shape[1] else 0):
                    actions[n, lengths[n], part] = rollout.actions[t, n, part]
                lengths[n] += 1
            elif rollout.outcomes[t, n] != FILLER:
                episodes[n], lengths[n] = fold(episodes[n], NEXT), 0
