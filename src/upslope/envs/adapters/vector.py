"""A Gymnasium vector environment in any auto-reset mode. The modes stop here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, utils

from upslope.envs import checks
from upslope.interfaces import FILLER, RUNNING, TERMINATED, TRUNCATED, Array, Metrics
from upslope.kernels import keys
from upslope.kernels.moments import all_finite
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations


def _entry(batched: Any, index: int) -> Any:
    """One environment's share of a vector info, without the keys that it did not set."""
    if not isinstance(batched, dict):
        return batched[index] if isinstance(batched, np.ndarray | list | tuple) and np.ndim(batched) else None
    present = (key for key in batched if f"_{key}" not in batched or batched[f"_{key}"][index])
    return {key: _entry(batched[key], index) for key in present if not str(key).startswith("_")}


class VectorEnvs:
    replayable = False  # it is seeded once, and resets itself

    def __init__(self, env: VectorEnv, owned: bool = True) -> None:
        self.env, self._owned, count = env, owned, env.num_envs
        self._observations = Observations(env.single_observation_space)
        self._actions = Actions(env.single_action_space)
        self._decode = self._actions.decoder(count)
        self._batch_space = utils.batch_space(env.single_observation_space, count)
        self.obs = np.zeros((count, self._observations.size), self._observations.dtype)
        self.masks = np.ones((count, 0), bool)
        self.infos: list[Metrics] = [{}] * count

        # Some share one metadata dict between instances, so the attribute comes first.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._of_envs = isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        if self._mode is AutoresetMode.NEXT_STEP and type(env) in (SyncVectorEnv, AsyncVectorEnv):
            self._mode = AutoresetMode.DISABLED  # these two honour reset_mask, which spares the filler step
        self._mask_method = getattr(env, "action_masks", None) or getattr(env.unwrapped, "action_masks", None)
        if not self._mask_method and self._of_envs:
            call = env.unwrapped.call  # type: ignore[attr-defined]
            self._mask_method = (
                (lambda: call("action_masks")) if all(call("has_wrapper_attr", "action_masks")) else None
            )

        self._ended = np.zeros(count, bool)
        self._fresh: Any = None  # in same-step mode, the first observations and infos of the next episodes
        self._steps = 0

    def reset(self, episodes: list[int]) -> None:
        try:
            obs, info = checks.reset_pair(self._start([keys.reset_seed(key) for key in episodes]))
        except Exception as error:
            checks.blame(error, "the vector environment, the reset after ", self._steps)
        masked = "action_mask" in info or self._mask_method is not None
        self.masks = np.ones((len(self.obs), masked * self._actions.n_logits), bool)
        self._ended[:] = False
        self._read(obs, info, range(len(self.obs)))
        self._check(None)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        self._steps += 1
        try:
            obs, rewards[:], terminated, truncated, info = self.env.step(self._decode(controls))
        except Exception as error:
            checks.blame(error, "the vector environment, ", self._steps)
        fillers = self._ended  # still set only in next-step mode, where this step was their reset
        self._ended = np.logical_or(terminated, truncated) & ~fillers
        outcomes[:] = RUNNING
        self._read(obs, info, np.flatnonzero(~self._ended) if self.masks.size else ())
        eventful = bool((self._ended | fillers).any())
        if eventful:
            outcomes[self._ended] = np.where(terminated, TERMINATED, TRUNCATED)[self._ended]
            outcomes[fillers], rewards[fillers] = FILLER, 0
            same_step = self._mode is AutoresetMode.SAME_STEP
            self._fresh = (self.obs.copy(), info) if same_step else None
            last = info.get("final_info", {}) if same_step else info  # there, the rest of info is the next episode's
            for index in np.flatnonzero(self._ended).tolist():
                if same_step:
                    self._observations.write(info["final_obs"][index], self.obs[index])
                self.infos[index] = checks.numbers_in(_entry(last, index))
        self._check(rewards)
        return eventful

    def restart(self) -> None:
        if self._mode is AutoresetMode.NEXT_STEP or not self._ended.any():
            return
        ended, self._ended = self._ended, np.zeros_like(self._ended)
        if self._mode is AutoresetMode.SAME_STEP:
            self.obs[:], info = self._fresh
            self._read_masks(info, np.flatnonzero(ended))
        else:
            try:
                obs, info = self.env.reset(options={"reset_mask": ended.copy()})
            except Exception as error:
                checks.blame(error, "the vector environment, the reset after ", self._steps)
            going_on = self.obs[~ended]  # what a partial reset says of the others is not to be trusted
            self._read(obs, info, np.flatnonzero(ended))
            self.obs[~ended] = going_on
        self._check(None)

    def single(self, index: int) -> NoReturn:
        raise TypeError("a vector environment cannot be taken apart")

    def close(self) -> None:
        if self._owned:
            self.env.close()

    def _start(self, seeds: list[int]) -> Any:
        if any(kind.__module__.startswith("envpool.") for kind in type(self.env.unwrapped).__mro__):
            return self.env.reset()  # EnvPool takes its seed when it is made
        # Others take one seed and count up from it, so it is halved to leave room below 2^31.
        return self.env.reset(seed=seeds if self._of_envs else seeds[0] // 2)  # type: ignore[arg-type]

    def _read(self, obs: Any, info: dict[str, Any], masked: Iterable[int]) -> None:
        if isinstance(self._batch_space, spaces.Box) and isinstance(self._observations.space, spaces.Box):
            self.obs[:] = np.reshape(obs, self.obs.shape)
        else:
            for single, row in zip(utils.iterate(self._batch_space, obs), self.obs, strict=True):
                self._observations.write(single, row)
        self._read_masks(info, masked)

    def _read_masks(self, info: dict[str, Any], indices: Iterable[int]) -> None:
        if self.masks.size:
            masks = info.get("action_mask") if "action_mask" in info or not self._mask_method else self._mask_method()
            for index in indices:
                try:
                    mask = _entry(masks, index) if isinstance(masks, dict) or masks is None else masks[index]
                    self._actions.write_mask(mask, self.masks[index])
                except Exception as error:
                    self._blame(index, error)

    def _check(self, rewards: Array | None) -> None:
        if not ((rewards is None or all_finite(rewards)) and (self.obs.dtype == np.uint8 or all_finite(self.obs))):
            self._blame(*checks.first_nonfinite(self._observations, self.obs, rewards))

    def _blame(self, index: int, error: Exception) -> NoReturn:
        checks.blame(error, f"environment {index}, ", self._steps)
