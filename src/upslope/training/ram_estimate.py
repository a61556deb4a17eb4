"""Refusing, before anything is allocated, a run that cannot fit."""

from __future__ import annotations

import math

from gymnasium.spaces import flatdim
from gymnasium.wrappers import FrameStackObservation

from upslope.algorithms.base import Sizes
from upslope.algorithms.replay_buffer import row_bytes
from upslope.envs.task import Task
from upslope.policy.networks.mlp import tower_size
from upslope.ram import check_ram
from upslope.spaces.actions import Actions
from upslope.spaces.images import is_image
from upslope.spaces.observations import Observations
from upslope.training.config import Config

_PYTHON_ENV_BYTES = 20_000  # about the least that a wrapped Gymnasium environment takes
_WEIGHT_COPIES = 24  # both towers, with their gradients, optimizer averages and kept policies
_STEP_BYTES = 53  # a step's reward, values, advantage and so on, beside its observation and action
_RECURRENT_BYTES = 8  # for each unit of a GRU: both towers' carries


def frames(config: Config, task: Task) -> int:
    """How many frames each image that the network sees is known to be a stack of."""
    if config.settings.frame_stack > 1:
        return config.settings.frame_stack
    if isinstance(task.first, FrameStackObservation):
        return task.first.stack_size
    return int(task.observation_space.shape[0]) if task.source.atari else 1


def check_sizes(config: Config, task: Task) -> None:
    observations, actions = Observations(task.observation_space), Actions(task.action_space)
    settings, width = config.settings, config.settings.memory()["recurrent"] or 0
    features = settings.frame_stack * (observations.size + settings.observe_action * actions.n_outputs)
    weights = tower_size([features + width, *settings.hidden, actions.n_outputs])
    pixels = settings.frame_stack * sum(flatdim(leaf.space) for leaf in observations.leaves if is_image(leaf.space))
    step = task.agents * (4 * features - 3 * pixels + 4 * actions.size + _STEP_BYTES + _RECURRENT_BYTES * width)
    kept = row_bytes(pixels // frames(config, task), features - pixels, actions)
    sizes = Sizes(features, step, step if task.backend == "native" else _PYTHON_ENV_BYTES, kept, config.options.steps)
    needs: dict[str, float] = {
        "hidden": 4 * _WEIGHT_COPIES * weights,
        "recurrent": 4 * _WEIGHT_COPIES * 3 * width * (features + width),
        "eval_episodes": 100 * (config.options.eval_episodes or 0),
    }
    needs |= config.algorithm.ram_usage(config.settings, sizes)
    largest = max(needs, key=needs.__getitem__)
    check_ram(math.fsum(needs.values()), f"frame_stack, or {largest}" if settings.frame_stack > 1 else largest)
