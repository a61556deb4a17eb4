"""Refusing, before anything is allocated, a run that cannot fit."""

from __future__ import annotations

import math

from upslope.algorithms.base import Sizes
from upslope.envs.task import Task
from upslope.memory import check_memory
from upslope.policy.networks.mlp import tower_size
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.training.config import Config

_PYTHON_ENV_BYTES = 20_000  # about the least that a wrapped Gymnasium environment takes
_WEIGHT_COPIES = 24  # both towers, with their gradients, optimizer averages and kept policies
_STEP_BYTES = 53  # a step's reward, values, advantage and so on, beside its observation and action


def check_sizes(config: Config, task: Task) -> None:
    observations, actions = Observations(task.observation_space), Actions(task.action_space)
    weights = tower_size([observations.size, *config.settings.hidden, actions.n_outputs])
    step = observations.dtype().itemsize * observations.size + 4 * actions.size + _STEP_BYTES
    sizes = Sizes(observations.size, step, step if task.backend == "native" else _PYTHON_ENV_BYTES)
    needs: dict[str, float] = {
        "hidden": 4 * _WEIGHT_COPIES * weights,
        "eval_episodes": 100 * config.options.eval_episodes,
    }
    needs |= config.algorithm.memory(config.settings, sizes)
    check_memory(math.fsum(needs.values()), max(needs, key=needs.__getitem__))
