"""A Gymnasium vector environment in any auto-reset mode. The modes stop here."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, utils

from upslope.envs.adapters.copies import Copies
from upslope.envs.adapters.masks import Masks, OwnMask
from upslope.envs.adapters.raw import RawStep
from upslope.envs.adapters.sb3 import VecEnvAdapter
from upslope.envs.checks import faults, findings
from upslope.envs.checks.monitor import FIRST_STEPS, THEN_EVERY, Monitor
from upslope.envs.generators import Generators, Streams
from upslope.errors import UsageError
from upslope.interfaces import FILLER, RUNNING, TERMINATED, TRUNCATED, Array, Metrics
from upslope.kernels import keys
from upslope.kernels.moments import all_finite
from upslope.spaces.actions import Actions
from upslope.spaces.masks import KEYS
from upslope.spaces.observation_check import CheckError, check_array
from upslope.spaces.observations import Observations
from upslope.spaces.tree import has_sequence

_FINAL_KEYS = ("final_obs", "final_observation")  # the second is from before Gymnasium 1.0

# Without shared memory, AsyncVectorEnv's reset leaves an auto-reset pending. These are the copies that have one.
_pending: weakref.WeakKeyDictionary[VectorEnv, Array] = weakref.WeakKeyDictionary()


def _entry(batched: Any, index: int) -> Any:
    """One environment's share of a vector info, without the keys that it did not set."""
    if not isinstance(batched, dict):
        return batched[index] if isinstance(batched, list | tuple) or getattr(batched, "shape", None) else None
    present = (key for key in batched if f"_{key}" not in batched or batched[f"_{key}"][index])
    return {key: _entry(batched[key], index) for key in present if not str(key).startswith("_")}


class VectorEnvs:
    replayable = False  # it is seeded once, and resets itself
    gauges = None

    def __init__(self, env: VectorEnv, owned: bool = True, generators: Generators | None = None) -> None:
        self.env, self._owned, count = env, owned, env.num_envs
        if has_sequence(env.single_observation_space):
            raise UsageError("a vector environment cannot observe a Sequence: pass a function that makes a single one")
        self._refuse = findings.refuser()
        self._observations = Observations(env.single_observation_space, self._refuse)
        self._actions = Actions(env.single_action_space, self._refuse)
        self._decode = self._actions.decoder(count)
        self._batch_space = utils.batch_space(env.single_observation_space, count)
        self.obs = np.zeros((count, self._observations.size), self._observations.dtype)
        self._masks = Masks(env, env.single_observation_space, self._actions, count, self._refuse)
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
        self._mask_method: Callable[[], Any] | None = None  # known after a reset

        self._watch = Monitor([env], env.single_observation_space, count)
        generators = generators or Generators(False)
        self._copies = Copies(env, self._watch, generators)
        self._streams = Streams(generators, None if self._copies.each else env)  # for all but the copies' own draws
        self._wants_final_masks = self._needs_final_masks = False
        self._ended = np.zeros(count, bool)
        self._fresh: Any = None  # in same-step mode, the first observations and infos of the next episodes
        self._steps = 0

    @property
    def masks(self) -> Array:
        return self._masks.rows

    def need_final_masks(self) -> None:
        """In same-step mode a method can only be asked once the next episode has begun, unless the copies are here."""
        self._wants_final_masks, self._needs_final_masks = True, bool(self._mask_method)
        for copy in self._copies.each:
            copy.keeps_mask = self._needs_final_masks

    def reset(self, episodes: list[int]) -> None:
        try:
            obs, info = self._start([keys.reset_seed(key) for key in episodes])
        except Exception as error:
            faults.blame(error, "the vector environment, the reset after ", self._steps)
        self._ended[:], self._latest = False, (obs, info)
        self._read(obs)
        if self._actions.n_logits and not self._mask_method:
            self._mask_method = self._own_masks()
            if self._wants_final_masks:
                self.need_final_masks()
        self._read_masks("reset", obs, info, range(len(self.obs)))
        self._check(None)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        self._steps += 1
        try:
            result = self._step(self._decode(controls))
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
        self._read(obs)
        if self._masks.offered_by or self._mask_method or KEYS[0] in info or KEYS[1] in info:
            self._read_masks("step", obs, info, np.flatnonzero(~(self._ended | fillers)))
            self._read_masks("reset", obs, info, np.flatnonzero(fillers))
        eventful = bool((self._ended | fillers).any())
        if eventful:
            if self._mode is AutoresetMode.NEXT_STEP and not self._of_envs:
                self._check_mode(info, bool(ended[fillers].any() or rewards[fillers].any()))
            outcomes[self._ended] = np.where(np.ravel(terminated), TERMINATED, TRUNCATED)[self._ended]
            outcomes[fillers], rewards[fillers] = FILLER, 0
            same_step = self._mode is AutoresetMode.SAME_STEP
            self._fresh = (self.obs.copy(), obs, info) if same_step else None
            last = info.get("final_info", {}) if same_step else info  # there, the rest of info is the next episode's
            for index in np.flatnonzero(self._ended).tolist():
                final, own = self._read_final(info, index) if same_step else None, _entry(last, index)
                self.infos[index] = faults.numbers_in(own)
                if outcomes[index] == TRUNCATED and self._actions.n_logits:
                    self._read_final_mask(index, final, faults.as_info(own))
        self._check(rewards)
        return eventful

    def restart(self) -> None:
        if self._mode is AutoresetMode.NEXT_STEP or not self._ended.any():
            return
        ended, self._ended = self._ended, np.zeros_like(self._ended)
        if self._mode is AutoresetMode.SAME_STEP:
            self.obs[:], obs, info = self._fresh
        else:
            try:
                obs, info = self._reset(options={"reset_mask": ended.copy()})
            except Exception as error:
                faults.blame(error, "the vector environment, the reset after ", self._steps)
            going_on = self.obs[~ended]  # what a partial reset says of the others is not to be trusted
            self._read(obs)
            self.obs[~ended] = going_on
        self._read_masks("reset", obs, info, np.flatnonzero(ended))
        self._check(None)

    def given(self, index: int) -> RawStep:
        return RawStep(self._own(self._latest[0], index), self.info(index), self._masks.given[index])

    def info(self, index: int) -> Mapping[str, Any]:
        info = self._latest[1]
        if self._ended[index] and self._mode is AutoresetMode.SAME_STEP:
            info = info.get("final_info", {})
        return faults.as_info(_entry(info, index))

    def single(self, index: int) -> NoReturn:
        raise TypeError("a vector environment cannot be taken apart")

    def close(self) -> None:
        for streams in (self._streams, *(copy.streams for copy in self._copies.each)):
            streams.close()
        if self._owned:
            self.env.close()
        self._watch.conclude()

    def _own_masks(self) -> Callable[[], Any] | None:
        """What gives every copy's mask: the vector environment's own method or attribute, or else each copy's."""
        core: Any = self.env.unwrapped
        if (whole := OwnMask(self.env)).seek():
            return whole
        if each := [copy.own_mask for copy in self._copies.each]:
            return (lambda: [own() for own in each]) if any(own.seek() for own in each) else None
        if isinstance(core, VecEnvAdapter):
            return core.own_masks()
        names = [name for name in reversed(KEYS) if self._of_envs and all(core.call("has_wrapper_attr", name))]
        return functools.partial(core.call, names[0]) if names else None

    def _own(self, obs: Any, index: int) -> Any:
        return next(itertools.islice(utils.iterate(self._batch_space, obs), index, None))

    def _step(self, actions: Any) -> Any:
        sampled = not self._steps % THEN_EVERY
        if watched := sampled or self._steps <= FIRST_STEPS:
            call: Callable[[], Any] = functools.partial(self._watch.step, self.env, actions)
        else:
            call = functools.partial(self.env.step, actions)
        first = self._copies.each[0].streams if self._copies.each else self._streams
        if not (watched or self._needs_final_masks or first.needed):
            return call()
        with self._copies.standing_in():
            return self._streams.step(call, sampled)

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
        seed = seed[0] if isinstance(seed := options.get("seed"), list) else seed
        call = functools.partial(self._watch.reset, self.env, **options)
        with self._copies.standing_in():
            return faults.reset_pair(self._streams.reset(call, None if seed is None else seed ^ 0x55555555))

    def _check_mode(self, info: Mapping[str, Any], played: bool) -> None:
        """Next-step mode is only Gymnasium's default. `played` says that a step meant for a reset was a real one."""
        if any(key in info for key in _FINAL_KEYS):
            self._mode = AutoresetMode.SAME_STEP
        elif played:
            message = (
                "the vector environment did not spend the step after an episode's end on a reset, as next-step mode"
                " says, so real steps would be dropped. Set metadata['autoreset_mode'] to what it does."
            )
            self._refuse("vector", message, "")

    def _read_final(self, info: Mapping[str, Any], index: int) -> Any:
        try:
            if not (key := next((key for key in _FINAL_KEYS if key in info), None)):
                raise UsageError("in same-step mode, info['final_obs'] must hold each episode's last observation")
            self._observations.write(info[key][index], self.obs[index])
        except UsageError as error:
            self._blame(index, error)
        return info[key][index]

    def _read_final_mask(self, index: int, final_obs: Any, info: Mapping[str, Any]) -> None:
        if self._mode is not AutoresetMode.SAME_STEP:
            obs = self._own(self._latest[0], index) if self._masks.key else None
            ask = self._mask_method if self._needs_final_masks else None
            self._masks.read_final(index, obs, info, ask and (lambda: _entry(ask(), index)))
        elif self._copies.each:
            self._masks.read_final(index, final_obs, info, lambda: self._copies.each[index].final_mask)
        elif not self._masks.read_final(index, final_obs, info, None) and self._needs_final_masks:
            message = (
                "DQN needs the mask that comes with a truncated episode's last step, and this vector environment"
                " resets before action_masks() can be asked. Offer info['action_mask'], or pass a single environment."
            )
            self._refuse("mask", message, "final")

    def _read(self, obs: Any) -> None:
        try:
            if isinstance(self._batch_space, spaces.Box) and isinstance(self._observations.space, spaces.Box):
                batch, shape = np.asarray(obs), self._batch_space.shape
                self.obs[:] = batch.reshape(self.obs.shape)
                if batch.shape not in (shape, self.obs.shape) or batch.dtype != self._batch_space.dtype:
                    check_array(self._observations.leaves[0], batch, shape, self._refuse)
            else:
                for single, row in zip(utils.iterate(self._batch_space, obs), self.obs, strict=True):
                    self._observations.write(single, row)
        except CheckError:
            raise
        except (TypeError, ValueError, LookupError) as error:
            misfit = UsageError(f"the observations do not fit the space {self._batch_space}: {error}")
            faults.blame(misfit, "the vector environment, ", self._steps)

    def _read_masks(self, call: str, obs: Any, info: Mapping[str, Any], indices: Iterable[int]) -> None:
        if not (self._actions.n_logits and (indices := list(indices))):
            return
        offered = {key: info[key] for key in (*KEYS, *(f"_{key}" for key in KEYS)) if key in info}
        each = list(utils.iterate(self._batch_space, obs)) if self._masks.key else [None] * len(self.obs)
        answers: list[Any] = []

        def ask(index: int) -> Any:
            answers[:] = answers or [self._mask_method()]  # type: ignore[misc]
            return _entry(answers[0], index)

        for index in indices:
            try:
                method = functools.partial(ask, index) if self._mask_method else None
                self._masks.read(index, call, each[index], _entry(offered, index), method)
            except Exception as error:
                self._blame(index, error)

    def _check(self, rewards: Array | None) -> None:
        if not ((rewards is None or all_finite(rewards)) and (self.obs.dtype == np.uint8 or all_finite(self.obs))):
            self._blame(*faults.first_nonfinite(self._observations, self.obs, rewards))

    def _blame(self, index: int, error: Exception) -> NoReturn:
        faults.blame(error, f"environment {index}, ", self._steps)
