"""Checks on the steps and resets that a run takes anyway. They change nothing, and take no step of their own."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from upslope.envs.checks import findings, randomness, running_stats
from upslope.spaces.observation_check import ObservationCheck
from upslope.spaces.tree import Space

FIRST_STEPS, THEN_EVERY = 256, 251  # which of an adapter's steps are watched; a prime drifts through episodes
FIRST_COPIES = 8  # whose steps those are
_FIRST_RESETS = 32  # beyond one for each copy
_NUMBERS, _FLAGS = (float, int, np.number), (bool, np.bool_, type(None))

SEED_ADVICE = (
    "so a run cannot be repeated or resumed exactly. Something outlives reset, or is drawn from a generator that"
    f" its seed does not reach. {randomness.ADVICE}"
)


def is_loose(env: Any) -> bool:
    """Gymnasium's Box2D environments may overshoot their bounds, and those that keep their world across resets
    solve its contacts in an order that earlier episodes left behind. Users can mend neither."""
    layers = list(running_stats.all_layers(env, set()))
    homes = [type(layer).__module__ for layer in layers] + [
        getattr(getattr(env.unwrapped, "spec", None), "entry_point", "")
    ]
    return any(str(home).startswith("gymnasium.envs.box2d") for home in homes)


class Monitor:
    """Watches one adapter's environments, whose observations are in `space`, or come in batches of `batch`."""

    def __init__(self, envs: list[Any], space: Space, batch: int | None = None) -> None:
        run = findings.current()
        self.tell, self.refuse, self.sharing = run.tell, findings.refuser(), run.sharing
        self._batch, self._looks = batch, "sharing" not in findings.skipped()
        self._loose = is_loose(envs[0])
        self._survey = ObservationCheck(space, self.tell, batch, lenient=self._loose)
        self._rewards = [np.inf, -np.inf]
        self._starts: dict[int, bytes] = {}
        self._steps = self._resets = 0
        self._enough, self._most_resets = FIRST_STEPS * len(envs[:FIRST_COPIES]), _FIRST_RESETS + len(envs)
        checked = None if "normalization" in findings.skipped() else envs[0]
        self._tallies = running_stats.RunningStatsCheck(checked, self.refuse)
        copies = holder.envs if batch and (holder := running_stats.holder_of_copies(envs[0])) else envs
        if len({id(getattr(copy, "unwrapped", copy)) for copy in copies}) < len(copies):
            self.refuse(
                "sharing", "the copies are not separate: one environment stands for several. Make each anew.", ""
            )

    @property
    def wants_resets(self) -> bool:
        return self._resets < self._most_resets

    def reset(self, env: Any, **options: Any) -> Any:
        if not self.wants_resets:
            return env.reset(**options)
        self._resets += 1
        result = (self._tallies.call if self._batch else self.call)(env, "reset", **options)
        if isinstance(result, tuple) and len(result) == 2:
            self._survey.see(result[0])
            self._see_info(result[1], "reset")
        return result

    def step(self, env: Any, action: Any) -> Any:
        self._steps += 1
        result = (self._tallies.call if self._batch else self.call)(env, "step", action)
        self._tallies.review()
        if isinstance(result, (tuple, list)) and len(result) == 5:
            self._see_step(*result)
        if self._steps == self._enough:
            self._judge()
        return result

    def call(self, env: Any, method: str, *args: Any, **options: Any) -> Any:
        with self.looking(env, method):
            return self._tallies.call(env, method, *args, **options)

    def looking(self, env: Any, method: str) -> contextlib.AbstractContextManager[None]:
        """Around one copy's step or reset, perhaps to see what that does to the others."""
        wanted = self.sharing.wants(env, method) and self._looks
        return self.sharing.around(env, method, self.refuse) if wanted else contextlib.nullcontext()

    def see_start(self, key: int, row: Any) -> None:
        """Mirrored members and periodic evaluations reuse their seeds, which tests them for nothing."""
        if self.wants_resets and not self._loose and self._starts.setdefault(key, row.tobytes()) != row.tobytes():
            self.tell("seed", f"one seed gave two different first observations, {SEED_ADVICE}")

    def conclude(self) -> None:
        """Judge a run that ends before its first steps are over, unless it is ending in an error."""
        self._survey.check_bounds()
        if 0 < self._steps < self._enough and sys.exception() is None:
            self._judge()

    def _judge(self) -> None:
        """What takes many steps to show."""
        self._tallies.review(least=2)
        self._survey.check_bounds()
        self._survey.check_precision(self.refuse)
        low, high = self._rewards
        if (size := max(abs(low), abs(high))) >= 1000 and 1e-13 < (high - low) / size < 1e-5:
            message = f"the rewards are about {low:.6g} but differ by only {high - low:.3g}, which learning would lose"
            self.refuse("precision", f"{message}. Subtract the constant part.", "reward")

    def see(self, agents: list[tuple[Any, float]]) -> None:
        """Each agent's observation and reward, after one step of a game."""
        self._steps += 1
        for obs, reward in agents:
            self._see_step(obs, reward, False, False, {})
        if self._steps == self._enough:
            self._judge()

    def _see_step(self, obs: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> None:
        if not (isinstance(terminated, _FLAGS) and terminated):  # leaving the bounds may be what ended it
            self._survey.see(obs)
        self._see_info(info, "step")
        odd = {}
        with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):  # the adapter names these
            low, high = (reward, reward) if isinstance(reward, _NUMBERS) else (np.min(reward), np.max(reward))
            self._rewards = [min(self._rewards[0], float(low)), max(self._rewards[1], float(high))]
            for name, flag in (("terminated", terminated), ("truncated", truncated)):
                if not isinstance(flag, _FLAGS) and not np.isin(flag, (0, 1)).all():
                    odd[name] = flag
        for name, flag in odd.items():
            order = "step returns (obs, reward, terminated, truncated, info)"
            self.refuse("step", f"{name} is {flag!r:.80}, not True or False: {order}.", name)

    def _see_info(self, info: Any, call: str) -> None:
        if type(info) is not dict and not isinstance(info, Mapping):
            message = f"the info from {call} is {info!r:.80}, not a dict, so it is ignored. Return {{}} for none."
            self.tell("info", message)
