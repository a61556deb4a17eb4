"""Ordinary Gymnasium environments, stepped one after another in this process."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
from collections.abc import Mapping
from typing import Any, NoReturn

import gymnasium
import numpy as np

from upslope.envs.adapters.masks import Masks, OwnMask
from upslope.envs.adapters.raw import RawStep
from upslope.envs.adapters.remade import Remade
from upslope.envs.checks import faults, findings
from upslope.envs.checks.monitor import FIRST_COPIES, FIRST_STEPS, THEN_EVERY, Monitor
from upslope.envs.env_schedule import EnvSchedule
from upslope.envs.generators import Generators, Streams
from upslope.envs.multi_agent.turns import SequentialEnv
from upslope.errors import UsageError
from upslope.interfaces import RUNNING, TERMINATED, TRUNCATED, Array, Metrics
from upslope.kernels import keys
from upslope.kernels.moments import all_finite
from upslope.spaces.actions import Actions
from upslope.spaces.masks import KEYS
from upslope.spaces.observation_check import CheckError
from upslope.spaces.observations import Observations

_ONE, _MANY = KEYS


class PythonEnvs:
    """`first` is the run's index of the first environment, and `owned` says whether to close them.

    With `env_schedule`, each episode starts with the values that `scheduled` holds at the time, or else the end values.
    Without `generators`, those that `reset` does not seed are left alone.
    """

    replayable, gauges = True, None

    def __init__(
        self,
        envs: list[gymnasium.Env[Any, Any]],
        first: int = 0,
        owned: bool = True,
        env_schedule: EnvSchedule | None = None,
        scheduled: Array | None = None,
        generators: Generators | None = None,
    ) -> None:
        self._env_schedule, self._scheduled = env_schedule, scheduled
        self.envs, self._first, self._owned = envs, first, owned
        refuse = findings.refuser()
        self._observations = Observations(envs[0].observation_space, refuse)
        self._actions = Actions(envs[0].action_space, refuse)
        self._decode = self._actions.each_decoder()
        self.obs = np.zeros((len(envs), self._observations.size), self._observations.dtype)
        self._masks = Masks(envs[0], envs[0].observation_space, self._actions, len(envs), refuse)
        self.infos: list[Metrics] = [{}] * len(envs)
        self._bytes = self.obs.dtype == np.uint8
        self._rows = list(self.obs)
        self._keys = np.zeros(len(envs), np.int64)
        self._results: list[Any] = [None] * len(envs)
        theirs = (env.game.env if isinstance(env, SequentialEnv) else env for env in envs)
        self._streams = [Streams(generators or Generators(False), env) for env in theirs]
        self._mask_methods = [OwnMask(env) for env in envs]
        self._watch = Monitor(envs, envs[0].observation_space)
        self._ended: list[int] = []
        self._steps = 0

    @property
    def masks(self) -> Array:
        return self._masks.rows

    def reset(self, episodes: list[int]) -> None:
        for index, key in enumerate(episodes):
            self._reset(index, key)
        self._ended.clear()

    def restart(self) -> None:
        for index in self._ended:
            self._reset(index, keys.fold(self._keys.item(index), keys.NEXT))
        self._ended.clear()

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        self._steps += 1
        write, rows, flat, total = self._observations.write, self._rows, self._observations.flat_shape, 0.0
        actions = self._decode(controls)
        watched = FIRST_COPIES if self._steps <= FIRST_STEPS or not self._steps % THEN_EVERY else 0
        careful = len(self.envs) if self._streams[0].needed else watched
        masked = self._masks.offered_by or self._mask_methods[0].place or watched
        choosing = self._actions.n_logits
        for index, env in enumerate(self.envs):  # iterating an array would end in a costly IndexError
            try:
                result = self._step(index, actions[index], watched) if index < careful else env.step(actions[index])
            except Exception as error:
                self._blame(index, error)
            try:
                obs, reward, terminated, truncated, info = self._results[index] = result
                if type(obs) is np.ndarray and obs.shape == flat:
                    rows[index][...] = obs
                else:
                    write(obs, rows[index])
                rewards[index] = reward = reward.item() if isinstance(reward, np.ndarray) else float(reward)
                total += reward
                if terminated or truncated:
                    outcomes[index] = TERMINATED if terminated else TRUNCATED
                    self._ended.append(index)
                    self.infos[index] = faults.numbers_in(info)
                    if choosing and not terminated:
                        self._masks.read_final(index, obs, faults.as_info(info), self._mask_methods[index])
                else:
                    outcomes[index] = RUNNING
                    if choosing and (masked or type(info) is not dict or _ONE in info or _MANY in info):
                        info = info if type(info) is dict else faults.as_info(info)
                        self._masks.read(index, "step", obs, info, self._mask_methods[index])
            except Exception as error:
                self._blame(index, error if isinstance(error, UsageError) else faults.odd_field(result) or error)
        if not (math.isfinite(total) and (self._bytes or all_finite(self.obs))):
            self._blame(*faults.first_nonfinite(self._observations, self.obs, rewards))
        return bool(self._ended)

    def given(self, index: int) -> RawStep:
        return RawStep(self._results[index][0], self._results[index][-1], self._masks.given[index])

    def info(self, index: int) -> Mapping[str, Any]:
        info = self._results[index][-1]
        return info if type(info) is dict else faults.as_info(info)

    def single(self, index: int) -> PythonEnvs:
        one, span = copy.copy(self), slice(index, index + 1)
        for name in ("envs", "obs", "infos", "_rows", "_keys", "_mask_methods", "_streams"):
            setattr(one, name, getattr(self, name)[span])
        one._first, one._ended, one._masks = self._first + index, [], self._masks.part(span)
        return one

    def close(self) -> None:
        with contextlib.ExitStack() as stack:  # which closes the rest even if one raises
            for env in reversed(self.envs) if self._owned else ():
                stack.callback(env.close)
            for streams in self._streams:
                streams.close()
            self._watch.conclude()

    def _step(self, index: int, action: Any, watched: int) -> Any:
        env, sampled = self.envs[index], index < watched and not self._steps % THEN_EVERY
        call = functools.partial(self._watch.step, env) if index < watched else env.step
        return self._streams[index].step(lambda: call(action), sampled)

    def _reset(self, index: int, key: int) -> None:
        self._keys[index] = key
        try:
            obs, info = faults.reset_pair(self._start(index, key))
            self._observations.write(obs, self._rows[index])
            self._results[index] = obs, info
            self._masks.read(index, "reset", obs, info, self._mask_methods[index])
        except Exception as error:
            if not (self._steps or isinstance(error, CheckError)) and self._watch.sharing.came_later(self.envs[index]):
                error.add_note(faults.WHY_COPIES)
            self._blame(index, error, "the reset after ")
        if not (self._bytes or all_finite(self.obs[index : index + 1])):
            self._blame(*faults.first_nonfinite(self._observations, self.obs, None), "the reset after ")
        if not self._env_schedule:  # or one seed may rightly begin in two ways
            self._watch.see_start(key, self._rows[index])

    def _start(self, index: int, key: int) -> Any:
        env, streams, seed = self.envs[index], self._streams[index], keys.reset_seed(key)
        reset = functools.partial(self._watch.reset, env, seed=seed)
        if not (env_schedule := self._env_schedule):
            return streams.reset(reset, seed)
        values = env_schedule.end if self._scheduled is None else self._scheduled
        env_schedule.write(env, values, key)
        if isinstance(env, Remade) and env.remake():
            env_schedule.write(env, values, key)
            streams.close()  # so that the new one's generators and mask are sought
            self._mask_methods[index].place = None
        before, result = env_schedule.read(env), streams.reset(reset, seed)
        env_schedule.check_kept(env, before)
        return result

    def _blame(self, index: int, error: Exception, phase: str = "") -> NoReturn:
        faults.blame(error, f"environment {self._first + index}, {phase}", self._steps)
