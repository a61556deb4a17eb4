"""A Stable-Baselines3 VecEnv as a Gymnasium vector environment, which resets in the same step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, utils

from upslope.envs.checks import findings, running_stats
from upslope.errors import UsageError


def is_vec_env(thing: Any) -> bool:
    return any(kind.__name__ == "VecEnv" and kind.__module__.startswith("stable_") for kind in type(thing).__mro__)


class VecEnvAdapter(VectorEnv):
    def __init__(self, theirs: Any) -> None:
        layer, refuse = theirs, findings.refuser()
        while hasattr(layer, "venv"):
            if type(layer).__name__ == "SB3VecEnvWrapper":
                raise UsageError("this VecEnv is SuperSuit's: pass the function that makes the parallel environment")
            if vars(layer).get("norm_obs") or vars(layer).get("norm_reward"):
                message = (
                    "the VecNormalize's statistics would not be in the policy, and returns would be in its units. Pass"
                    " the VecEnv inside it: upslope normalises by itself, and saves that."
                )
                refuse("normalization", message, "VecNormalize")
            layer = layer.venv
        self.theirs, self.num_envs, self.render_mode = theirs, theirs.num_envs, theirs.render_mode
        self.metadata = {**theirs.metadata, "autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space, self.single_action_space = theirs.observation_space, theirs.action_space
        self.observation_space = utils.batch_space(theirs.observation_space, self.num_envs)
        self.action_space = utils.batch_space(theirs.action_space, self.num_envs)
        for attribute, name in running_stats.GYMNASIUMS.items():
            wrapped = layer.has_attr(attribute) and layer.has_attr("update_running_mean")
            if wrapped and any(layer.get_attr("update_running_mean")):
                refuse("normalization", running_stats.refusal(name), name)

    def own_masks(self) -> Callable[[], Any] | None:
        """What asks copies in other processes for their masks. Fetching a method would pickle its environment."""
        if self.theirs.has_attr("action_masks"):
            return lambda: self.theirs.env_method("action_masks")
        if self.theirs.has_attr("action_mask"):
            return lambda: [own() if callable(own) else own for own in self.theirs.get_attr("action_mask")]
        return None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.theirs.seed(seed)
        obs = self.theirs.reset()
        return obs, _joined(self.theirs.unwrapped.reset_infos)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, rewards, ended, infos = self.theirs.step(actions)
        infos, truncated = [dict(info) for info in infos], np.zeros(self.num_envs, bool)
        for n in range(self.num_envs):
            truncated[n] = infos[n].pop("TimeLimit.truncated", False) and ended[n]
        if not ended.any():
            return obs, rewards, ended, truncated, _joined(infos)
        final = {"final_obs": [info.pop("terminal_observation", None) for info in infos], "final_info": _joined(infos)}
        fresh = zip(ended, self.theirs.unwrapped.reset_infos, infos, strict=True)
        return (
            obs,
            rewards,
            ended & ~truncated,
            truncated,
            _joined([new if e else old for e, new, old in fresh]) | final,
        )

    def render(self) -> Any:
        return self.theirs.get_images()

    def close_extras(self, **options: Any) -> None:
        self.theirs.close()


def _joined(infos: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Each key's value in every environment, with None where one lacks it."""
    return {key: [info.get(key) for info in infos] for key in dict.fromkeys(key for info in infos for key in info)}
