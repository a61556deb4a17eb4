"""Atari games, in ale-py's own vector environment."""

from __future__ import annotations

from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, VectorEnv

from upslope.errors import UsageError


def is_atari(env_id: str | None) -> bool:
    return env_id is not None and str(gymnasium.spec(env_id).vector_entry_point).startswith("ale_py.")


def make(env_id: str, count: int, options: dict[str, Any], limit: int | None) -> VectorEnv:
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
