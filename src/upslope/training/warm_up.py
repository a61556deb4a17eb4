"""Compiling an algorithm's gradient ahead of its run: see jit.ahead. Kernels depend on types, and not on sizes."""

from __future__ import annotations

import sys

import numpy as np
from gymnasium import spaces

from upslope.algorithms.replay_buffer import ReplayBuffer
from upslope.engines import choice
from upslope.interfaces import PLAIN, Q_VALUES, SQUASHED, Batch
from upslope.kernels import optimizers
from upslope.objectives import A2CObjective, PPOObjective
from upslope.policy.core import PolicyCore

_OBSERVED, _ROWS = spaces.Box(-1, 1, (4,)), 2


def _policy(head: str) -> PolicyCore:
    network = {"hidden": [2], "activation": "relu", "critic": head == PLAIN, "head": head}
    return PolicyCore(_OBSERVED, spaces.Box(-1, 1, (1,)) if head == SQUASHED else spaces.Discrete(2), network)


def warm_up(algorithm: str) -> None:
    policy = _policy({"sac": SQUASHED, "dqn": Q_VALUES}.get(algorithm, PLAIN))
    learner = choice.learner("compiled", policy, None, 0)
    if policy.head == PLAIN:
        obs, actions, *columns = (np.zeros((_ROWS, *shape), np.float32) for shape in ([4], [1], [], [], []))
        learner.load(Batch(obs, np.ones((_ROWS, 0), bool), actions, *columns))
        objective = PPOObjective(0.0, 1.0, 0.2) if algorithm == "ppo" else A2CObjective(0.0, 1.0)
        grad, _ = learner.gradient(np.arange(_ROWS), objective, 0)
    else:
        learner.load(ReplayBuffer(policy.inputs, policy.actions, 1, _ROWS, 1).blank_batch(_ROWS))
        noise = np.zeros((_ROWS, 1), np.float32)
        grad, _ = learner.gradient(0) if policy.head == Q_VALUES else learner.critic_gradient(noise, 1.0, 0)
    optimizers.norm(grad)
    optimizers.adam(grad, grad, grad, grad, optimizers.Rule(), 0.0, 1.0, 1)


if __name__ == "__main__":
    warm_up(sys.argv[1])
