"""A Gymnasium vector environment in any auto-reset mode. The modes stop here."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, utils

from upslope.envs.adapters.real import Given
from upslope.envs.checks import faults, findings
from upslope.envs.checks.monitor import FIRST_STEPS, THEN_EVERY, Monitor, MonitoredEnv
from upslope.errors import UsageError
from upslope.interfaces import FILLER, RUNNING, TERMINATED, TRUNCATED, Array, Metrics
from upslope.kernels import keys
from upslope.kernels.moments import all_finite
from upslope.spaces.actions import Actions
from upslope.spaces.observation_check import check_array
from upslope.spaces.observations import Observations

_FINAL_KEYS = ("final_obs", "final_observation")  # the second is from before Gymnasium 1.0

# Without shared memory, AsyncVectorEnv's reset leaves an auto-reset pending. These are the copies that have one.
_pending: weakref.WeakKeyDictionary[VectorEnv, Array] = weakref.WeakKeyDictionary()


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
        self._tell = findings.current().tell
        self._observations = Observations(env.single_observation_space, self._tell)
        self._actions = Actions(env.single_action_space, self._tell)
        self._decode = self._actions.decoder(count)
        self._batch_space = utils.batch_space(env.single_observation_space, count)
        self.obs = np.zeros((count, self._observations.size), self._observations.dtype)
        self.masks = np.ones((count, 0), bool)
        self.infos: list[Metrics] = [{}] * count

        # Some share one metadata dict between instances, so the attribute comes first.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._of_envs = isinstance(core := env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        next_step = self._mode is AutoresetMode.NEXT_STEP
        self._lingers = next_step and isinstance(core, AsyncVectorEnv) and not core.shared_memory
        self.seeded = not any(kind.__module__.startswith("envpool.") for kind in type(core).__mro__)
        if next_step and type(env) in (SyncVectorEnv, AsyncVectorEnv) and not self._lingers:
            self._mode = AutoresetMode.DISABLED  # these two honour reset_mask, which spares the filler step
        self._mask_method = getattr(env, "action_masks", None) or getattr(env.unwrapped, "action_masks", None)
        if not self._mask_method and self._of_envs:
            call = env.unwrapped.call  # type: ignore[attr-defined]
            self._mask_method = (
                (lambda: call("action_masks")) if all(call("has_wrapper_attr", "action_masks")) else None
            )

        self._watch = Monitor([env], env.single_observation_space, self._mask_method is not None, count)
        self._ended = np.zeros(count, bool)
        self._fresh: Any = None  # in same-step mode, the first observations and infos of the next episodes
        self._given_masks: list[Any] = [None] * count
        self._steps = 0

    def reset(self, episodes: list[int]) -> None:
        try:
            obs, info = self._start([keys.reset_seed(key) for key in episodes])
        except Exception as error:
            faults.blame(error, "the vector environment, the reset after ", self._steps)
        masked = "action_mask" in info or self._mask_method is not None
        self.masks = np.ones((len(self.obs), masked * self._actions.n_logits), bool)
        self._ended[:], self._latest = False, (obs, info)
        self._read(obs, info, range(len(self.obs)))
        self._check(None)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        self._steps += 1
        try:
            if self._steps <= FIRST_STEPS or not self._steps % THEN_EVERY:
                with self._spying():
                    result = self._watch.step(self.env, self._decode(controls))
            else:
                result = self.env.step(self._decode(controls))
        except Exception as error:
            faults.blame(error, "the vector environment, ", self._steps)
        try:
            obs, rewards[:], terminated, truncated, info = result
            ended = np.logical_or(terminated, truncated).reshape(len(rewards))
        except Exception as error:
            faults.blame(faults.odd_field(result, len(rewards)) or error, "the vector environment, ", self._steps)
        info = faults.as_info(info)
        self._latest = obs, info
        fillers = self._ended  # still set only in next-step mode, where this step was their reset
        self._ended = ended & ~fillers
        if self._lingers:
            _pending[self.env.unwrapped] = ended
        outcomes[:] = RUNNING
        self._read(obs, info, np.flatnonzero(~self._ended) if self.masks.size else ())
        eventful = bool((self._ended | fillers).any())
        if eventful:
            if self._mode is AutoresetMode.NEXT_STEP and not self._of_envs:
                self._check_mode(info, bool(ended[fillers].any() or rewards[fillers].any()))
            outcomes[self._ended] = np.where(np.ravel(terminated), TERMINATED, TRUNCATED)[self._ended]
            outcomes[fillers], rewards[fillers] = FILLER, 0
            same_step = self._mode is AutoresetMode.SAME_STEP
            self._fresh = (self.obs.copy(), info) if same_step else None
            last = info.get("final_info", {}) if same_step else info  # there, the rest of info is the next episode's
            for index in np.flatnonzero(self._ended).tolist():
                if same_step:
                    self._read_final(info, index)
                self.infos[index] = faults.numbers_in(_entry(last, index))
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
                obs, info = self._reset(options={"reset_mask": ended.copy()})
            except Exception as error:
                faults.blame(error, "the vector environment, the reset after ", self._steps)
            going_on = self.obs[~ended]  # what a partial reset says of the others is not to be trusted
            self._read(obs, info, np.flatnonzero(ended))
            self.obs[~ended] = going_on
        self._check(None)

    def given(self, index: int) -> Given:
        obs, info = self._latest
        if self._ended[index] and self._mode is AutoresetMode.SAME_STEP:
            info = info.get("final_info", {})
        own = next(itertools.islice(utils.iterate(self._batch_space, obs), index, None))
        return Given(own, _entry(info, index), self._given_masks[index])

    def single(self, index: int) -> NoReturn:
        raise TypeError("a vector environment cannot be taken apart")

    def close(self) -> None:
        self._watch.conclude()
        if self._owned:
            self.env.close()

    def _start(self, seeds: list[int]) -> tuple[Any, Mapping[str, Any]]:
        if not self.seeded:
            return self._reset()  # EnvPool takes its seed when it is made
        core: Any = self.env.unwrapped
        for index in np.flatnonzero(_pending.pop(core, ())) if self._lingers else ():
            core.parent_pipes[index].send(("step", None))  # which it spends on that reset
            core.parent_pipes[index].recv()
        # Others take one seed and count up from it, so it is halved to leave room below 2^31.
        return self._reset(seed=seeds if self._of_envs else seeds[0] // 2)

    def _reset(self, **options: Any) -> tuple[Any, Mapping[str, Any]]:
        with self._spying() if self._watch.wants_resets else contextlib.nullcontext():
            return faults.reset_pair(self._watch.reset(self.env, **options))

    @contextlib.contextmanager
    def _spying(self) -> Iterator[None]:
        """Let the watch see each copy's own calls, where they are made in this process."""
        if not isinstance(core := self.env.unwrapped, SyncVectorEnv):
            yield
            return
        copies, core.envs = core.envs, [MonitoredEnv(env, self._watch) for env in core.envs]  # type: ignore[misc]
        try:
            yield
        finally:
            core.envs = copies

    def _check_mode(self, info: Mapping[str, Any], played: bool) -> None:
        """Next-step mode is only Gymnasium's default. `played` says that a step meant for a reset was a real one."""
        if any(key in info for key in _FINAL_KEYS):
            self._mode = AutoresetMode.SAME_STEP
        elif played:
            message = (
                "the vector environment did not spend the step after an episode's end on a reset, as next-step mode"
                " says, so real steps are being dropped. Set metadata['autoreset_mode'] to what it does."
            )
            self._tell("vector", message)

    def _read_final(self, info: Mapping[str, Any], index: int) -> None:
        try:
            if not (key := next((key for key in _FINAL_KEYS if key in info), None)):
                raise UsageError("in same-step mode, info['final_obs'] must hold each episode's last observation")
            self._observations.write(info[key][index], self.obs[index])
        except UsageError as error:
            self._blame(index, error)

    def _read(self, obs: Any, info: Mapping[str, Any], masked: Iterable[int]) -> None:
        try:
            if isinstance(self._batch_space, spaces.Box) and isinstance(self._observations.space, spaces.Box):
                batch, shape = np.asarray(obs), self._batch_space.shape
                self.obs[:] = batch.reshape(self.obs.shape)
                if batch.shape not in (shape, self.obs.shape) or batch.dtype != self._batch_space.dtype:
                    check_array(self._observations.leaves[0], batch, shape, self._tell)
            else:
                for single, row in zip(utils.iterate(self._batch_space, obs), self.obs, strict=True):
                    self._observations.write(single, row)
        except (TypeError, ValueError, LookupError) as error:
            misfit = UsageError(f"the observations do not fit the space {self._batch_space}: {error}")
            faults.blame(misfit, "the vector environment, ", self._steps)
        self._read_masks(info, masked)

    def _read_masks(self, info: Mapping[str, Any], indices: Iterable[int]) -> None:
        if self.masks.size:
            masks = info.get("action_mask") if "action_mask" in info or not self._mask_method else self._mask_method()
            for index in indices:
                try:
                    mask = _entry(masks, index) if isinstance(masks, dict) or masks is None else masks[index]
                    self._actions.write_mask(mask, self.masks[index])
                    self._given_masks[index] = mask
                except Exception as error:
                    self._blame(index, error)

    def _check(self, rewards: Array | None) -> None:
        if not ((rewards is None or all_finite(rewards)) and (self.obs.dtype == np.uint8 or all_finite(self.obs))):
            self._blame(*faults.first_nonfinite(self._observations, self.obs, rewards))

    def _blame(self, index: int, error: Exception) -> NoReturn:
        faults.blame(error, f"environment {index}, ", self._steps)
