"""Libraries that step many copies of a registered environment in C++."""

from __future__ import annotations

import math
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, VectorEnv

from upslope.errors import UsageError, require


def make_envpool(
    real: gymnasium.Env[Any, Any], env_id: str, count: int, seed: int, options: dict[str, Any]
) -> VectorEnv:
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


def is_atari(env_id: str | None) -> bool:
    return env_id is not None and str(gymnasium.spec(env_id).vector_entry_point).startswith("ale_py.")


def make_atari(env_id: str, count: int, options: dict[str, Any], limit: int | None) -> VectorEnv:
    """ale-py's own vector environment: four stacked 84 x 84 grey frames, and the game's true score."""
    chosen = {"reward_clipping": False, "autoreset_mode": AutoresetMode.SAME_STEP, **gymnasium.spec(env_id).kwargs}
    chosen |= options
    if limit:
        chosen["max_num_frames_per_episode"] = limit * chosen["frameskip"]
    try:
        env = gymnasium.make_vec(env_id, count, **chosen)
    except TypeError as error:
        raise UsageError(f"cannot make {env_id}: {error}") from error
    assert env.spec
    env.spec.max_episode_steps = chosen["max_num_frames_per_episode"] // chosen["frameskip"]
    return env
