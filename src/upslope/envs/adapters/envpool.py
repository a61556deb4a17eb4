"""EnvPool, which steps many copies of a registered environment in C++."""

from __future__ import annotations

import math
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from upslope.errors import UsageError, require


def make(real: gymnasium.Env[Any, Any], env_id: str, count: int, seed: int, options: dict[str, Any]) -> VectorEnv:
    """EnvPool's version of `real`."""
    require("envpool", "the envpool backend", "envpool")
    import envpool

    if env_id not in envpool.list_all_envs():
        raise UsageError(f"EnvPool has no version of {env_id}")
    try:
        pool: VectorEnv = envpool.make(env_id, env_type="gymnasium", num_envs=count, seed=seed, **options)
    except (TypeError, ValueError) as error:
        raise UsageError(f"EnvPool cannot make {env_id} with {options}: {error}") from error
    sizes = [
        gymnasium.spaces.flatdim(space) if space.is_np_flattenable else math.nan
        for space in (
            pool.single_observation_space,
            real.observation_space,
            pool.single_action_space,
            real.action_space,
        )
    ]
    if sizes[0] != sizes[1] or sizes[2] != sizes[3]:
        raise UsageError(f"EnvPool's {env_id} has other spaces than Gymnasium's, so a policy would not carry over")
    return pool
