"""Gymnasium's five classic-control tasks, written from their equations with the public `NativeEnv`."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

from upslope.envs.native.classic import acrobot, cartpole, mountain_car, mountain_car_continuous, pendulum
from upslope.envs.native.env import NativeEnv

_TASKS = {
    "Acrobot-v1": acrobot,
    "CartPole-v1": cartpole,
    "MountainCar-v0": mountain_car,
    "MountainCarContinuous-v0": mountain_car_continuous,
    "Pendulum-v1": pendulum,
}
IDS = tuple(_TASKS)


def twin(env_id: str, real: gymnasium.Env[Any, Any]) -> NativeEnv:
    """The native version of a task, with the spaces of the `real` one and no time limit."""
    task = _TASKS[env_id]
    assert isinstance(real.observation_space, gymnasium.spaces.Box)
    return NativeEnv(
        task.reset,
        task.step,
        task.observe,
        state_size=task.STATE_SIZE,
        observation_space=real.observation_space,
        action_space=real.action_space,
    )


def is_unmodified(env_id: str, real: gymnasium.Env[Any, Any]) -> bool:
    """Whether `real` is Gymnasium's own class with no arguments, and acts as its twin does.

    The trial catches a patched class, and a Gymnasium release that changes the task.
    """
    core = real.unwrapped
    if not type(core).__module__.startswith("gymnasium.envs.classic_control.") or not core.spec or core.spec.kwargs:
        return False
    native = twin(env_id, real)
    core.action_space.seed(0)
    pairs: list[tuple[Any, Any]] = [(core.reset(seed=0)[0], native.reset(seed=0)[0])]
    for _ in range(50):
        action = core.action_space.sample()
        theirs, ours = core.step(action), native.step(action)
        pairs += zip(theirs[:4], ours[:4], strict=True)
        if theirs[2]:
            break
    return all(np.allclose(theirs, ours, atol=1e-4) for theirs, ours in pairs)
