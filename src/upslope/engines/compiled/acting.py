"""An MLP's part in one step of a rollout."""

from __future__ import annotations

from upslope.interfaces import Array, Rollout
from upslope.jit.compiling import helper
from upslope.kernels.distributions import Heads, sample
from upslope.kernels.mlp import Mlp, apply


@helper
def act(
    mlp: Mlp,
    heads: Heads,
    rollout: Rollout,
    masks: Array,
    keys: Array,
    levels: Array,
    outputs: Array,
    controls: Array,
    t: int,
    step: int,
) -> bool:
    """Keep what is seen at `t`, and draw the controls. Says whether they are finite."""
    obs = rollout.next_obs
    for n in range(len(obs)):
        for j in range(obs.shape[1]):
            rollout.obs[t, n, j] = obs[n, j]
        for j in range(masks.shape[1]):
            rollout.masks[t, n, j] = masks[n, j]
    apply(mlp, mlp.actor, obs, levels, outputs)
    return sample(heads, outputs, rollout.masks[t], keys, step, rollout.actions[t], rollout.log_probs[t], controls)
