"""Checks on the steps and resets that a run takes anyway. They change nothing, and take no step of their own."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from upslope.envs.checks import findings, randomness, running_stats
from upslope.spaces.observation_check import ObservationCheck
from upslope.spaces.tree import Space

FIRST_STEPS, THEN_EVERY = 256, 251  # which of an adapter's steps are watched; a prime drifts through episodes
FIRST_COPIES = 8  # whose steps those are
_FIRST_RESETS = 32  # beyond one for each copy
_NUMBERS, _FLAGS = (float, int, np.number), (bool, np.bool_, type(None))

LATE_MASK = "step offers info['action_mask'] but reset does not, so it is not used. Offer it in both."
SEED_ADVICE = (
    "so a run cannot be repeated or resumed exactly. Something outlives reset, or is drawn from a generator that"
    f" its seed does not reach. {randomness.ADVICE}"
)


def is_loose(env: Any) -> bool:
    """Gymnasium's Box2D environments may overshoot their bounds, and those that keep their world across resets
    solve its contacts in an order that earlier episodes left behind. Users can mend neither."""
    layers = list(running_stats.all_layers(env, set()))
    homes = [type(layer).__module__ for layer in layers] + [getattr(env.unwrapped.spec, "entry_point", "")]
    return any(str(home).startswith("gymnasium.envs.box2d") for home in homes)


class Monitor:
    """Watches one adapter's environments, whose observations are in `space`, or come in batches of `batch`."""

    def __init__(self, envs: list[Any], space: Space, mask_method: bool, batch: int | None = None) -> None:
        run = findings.current()
        self.tell, self.sharing = run.tell, run.sharing
        self._space, self._batch = space, batch
        self._loose = is_loose(envs[0])
        self._survey = ObservationCheck(space, self.tell, batch, lenient=self._loose)
        self._rewards = [np.inf, -np.inf]
        self._starts: dict[int, bytes] = {}
        self._steps = self._resets = 0
        self._went_on = False  # whether any step has led to another, which would need a mask
        self._masks_at_reset, self._masks_at_step, self._masks_by_method = False, False, mask_method
        self._enough, self._most_resets = FIRST_STEPS * len(envs[:FIRST_COPIES]), _FIRST_RESETS + len(envs)
        self._tallies = running_stats.RunningStatsCheck(envs[0], self.tell)
        copies = core.envs if isinstance(core := envs[0].unwrapped, SyncVectorEnv) else envs
        if len({id(copy.unwrapped) for copy in copies}) < len(copies):
            self.tell("sharing", "the copies are not separate: one environment stands for several. Make each anew.")

    @property
    def wants_resets(self) -> bool:
        return self._resets < self._most_resets

    def reset(self, env: Any, **options: Any) -> Any:
        if not self.wants_resets:
            return env.reset(**options)
        self._resets += 1
        states = randomness.global_states()
        result = env.reset(**options) if self._batch else self.call(env, "reset", **options)
        self._tell_of_draws(randomness.drawn_since(states, options.get("seed")))
        if isinstance(result, tuple) and len(result) == 2:
            self._survey.see(result[0])
            self._masks_at_reset |= self._see_info(result[1], "reset")
        return result

    def step(self, env: Any, action: Any) -> Any:
        self._steps += 1
        states = randomness.global_states() if self._steps <= 16 or not self._steps % 43 else None
        result = env.step(action) if self._batch else self.call(env, "step", action)
        if states:
            self._tell_of_draws(randomness.drawn_since(states))
            self._tallies.review()
        if isinstance(result, (tuple, list)) and len(result) == 5:
            self._see_step(*result)
        if self._steps == self._enough:
            self.conclude()
        return result

    def call(self, env: Any, method: str, *args: Any, **options: Any) -> Any:
        """Step or reset one copy, perhaps looking at what that does to the others."""
        if not self.sharing.wants(env, method):
            return getattr(env, method)(*args, **options)
        with self.sharing.around(env, method):
            return getattr(env, method)(*args, **options)

    def see_start(self, key: int, row: Any) -> None:
        """Mirrored members and periodic evaluations reuse their seeds, which tests them for nothing."""
        if self.wants_resets and not self._loose and self._starts.setdefault(key, row.tobytes()) != row.tobytes():
            self.tell("seed", f"one seed gave two different first observations, {SEED_ADVICE}")

    def conclude(self) -> None:
        """Judge what takes many steps to show: after the first steps, or at the end if that comes sooner."""
        self._survey.check_bounds()
        if not 0 < self._steps <= self._enough:
            return
        self._survey.check_precision()
        low, high = self._rewards
        if (size := max(abs(low), abs(high))) >= 1000 and 1e-13 < (high - low) / size < 1e-5:
            message = f"the rewards are about {low:.6g} but differ by only {high - low:.3g}, which learning would lose"
            self.tell("precision", f"{message}. Subtract the constant part.", "reward")
        if not self._masks_by_method:
            self._check_masks()

    def _tell_of_draws(self, names: list[str]) -> None:
        if names:
            message = (
                f"the environment draws from the global generator of {' and '.join(names)}, which all copies share"
                f" and upslope does not seed, so one seed may give different runs. {randomness.ADVICE}"
            )
            self.tell("randomness", message)

    def _see_step(self, obs: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> None:
        self._survey.see(obs)
        self._masks_at_step |= self._see_info(info, "step")
        with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):  # the adapter names these
            low, high = (reward, reward) if isinstance(reward, _NUMBERS) else (np.min(reward), np.max(reward))
            self._rewards = [min(self._rewards[0], float(low)), max(self._rewards[1], float(high))]
            for name, flag in (("terminated", terminated), ("truncated", truncated)):
                if not isinstance(flag, _FLAGS) and not np.isin(flag, (0, 1)).all():
                    order = "step returns (obs, reward, terminated, truncated, info)"
                    self.tell("step", f"{name} is {flag!r:.80}, not True or False: {order}.", name)
            self._went_on = self._went_on or not np.any([terminated, truncated])

    def _see_info(self, info: Any, call: str) -> bool:
        """Whether it offers a mask."""
        if type(info) is not dict and not isinstance(info, Mapping):
            message = f"the info from {call} is {info!r:.80}, not a dict, so it is ignored. Return {{}} for none."
            self.tell("info", message)
            return False
        if "action_masks" in info and "action_mask" not in info and not self._masks_by_method:
            self.tell("mask", "info['action_masks'] is not used as a mask: the key is 'action_mask'.")
        return "action_mask" in info

    def _check_masks(self) -> None:
        if self._masks_at_step and not self._masks_at_reset:
            self.tell("mask", LATE_MASK)
        elif self._masks_at_reset and not self._masks_at_step and self._went_on:
            self.tell("mask", "reset offers info['action_mask'] but step does not. Offer it in both.")
        elif isinstance(self._space, spaces.Dict) and "action_mask" in self._space.spaces and not self._masks_at_reset:
            message = "observation['action_mask'] is only observed. To forbid actions, offer it as info['action_mask']."
            self.tell("mask", message)


class MonitoredEnv:
    """Stands in for a copy inside a `SyncVectorEnv`, for the length of one call."""

    def __init__(self, env: Any, watch: Monitor) -> None:
        self._env, self._watch = env, watch

    def __getattr__(self, name: str) -> Any:
        watched = name in ("step", "reset")
        return functools.partial(self._watch.call, self._env, name) if watched else getattr(self._env, name)
