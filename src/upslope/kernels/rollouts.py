"""Following episodes through a rollout of T steps by N environments."""

from __future__ import annotations

from upslope.interfaces import FILLER, RUNNING, Array, Rollout
from upslope.jit.compiling import keep_loops_plain, kernel
from upslope.kernels.keys import NEXT, fold


@kernel
def tally(
    rewards: Array,
    learned: Array,
    outcomes: Array,
    restarted: Array,
    gamma: float,
    running: Array,
    finished: Array,
    rows: Array,
) -> tuple[int, int, float]:
    """Carry each environment's `running` (return, length, discounted return) through a rollout.

    Lists the real transitions in `rows` and each ended episode's (return, length) in the columns of
    `finished`. Gives both counts, and the sum of the squared discounted returns, which are of the `learned` rewards.
    """
    steps, envs = rewards.shape
    real, ended, squares = 0, 0, 0.0
    for t in range(steps):
        for n in range(envs):
            if t == 0 and restarted[n]:
                running[n, 0] = running[n, 1] = running[n, 2] = 0.0
            if outcomes[t, n] == FILLER:
                continue
            rows[real] = t * envs + n
            real += 1
            running[n, 0] += rewards[t, n]
            running[n, 1] += 1
            running[n, 2] = gamma * running[n, 2] + learned[t, n]
            squares += running[n, 2] * running[n, 2]
            if outcomes[t, n] != RUNNING:
                finished[0, ended], finished[1, ended] = running[n, 0], running[n, 1]
                ended += 1
                running[n, 0] = running[n, 1] = running[n, 2] = 0.0
    return real, ended, squares


@kernel
def append_actions(rollout: Rollout, episodes: Array, lengths: Array, actions: Array) -> None:
    """Follow each environment's episode key and actions through a rollout. Actions that do not fit are only counted."""
    keep_loops_plain()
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
