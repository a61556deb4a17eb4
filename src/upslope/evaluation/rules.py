"""Controllers that are not upslope's policies: a function, an object with `predict`, or chance."""

from __future__ import annotations

import copy
import functools
import inspect
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from upslope.envs.adapters.raw import RawStep, RealEnvs
from upslope.envs.episodes import EpisodeResult, play_episodes
from upslope.errors import EndlessEpisodeError, UsageError
from upslope.evaluation import sb3_models
from upslope.interfaces import Array
from upslope.kernels import keys
from upslope.policy.session import Session
from upslope.spaces.actions import Actions
from upslope.spaces.tree import Space, leaves

log = logging.getLogger("upslope")


def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # one that is written in C
        return None


class RuleController:
    """The user's own controller, in one slot for each environment. It sees what the environment returned."""

    def __init__(self, thing: Any, name: str, space: Space, slots: int) -> None:
        self.name, self.actions = name, Actions(space)
        self._leaves = list(zip(leaves(space), self.actions.spans, strict=True))
        # One that can be reset has a memory, which episodes that run side by side must not share.
        self._each = [copy.deepcopy(thing) if slot and hasattr(thing, "reset") else thing for slot in range(slots)]
        self._normalize = sb3_models.normalizer(thing, name)
        self._states: list[Any] = [None] * slots
        self._told_of_bounds = False
        signature = _signature(getattr(thing, "predict", thing))
        takes = signature.parameters if signature else {}
        self._mask = next((word for word in ("mask", "action_masks") if word in takes), None)
        self._as_sb3 = "deterministic" in takes and "state" in takes  # which answers (action, state)
        try:
            if signature:
                signature.bind(None, **({self._mask: None} if self._mask else {}))
        except TypeError as error:
            raise UsageError(f"cannot call {name} with an observation, and perhaps a `mask`: {error}") from None

    def reset(self, slot: int, key: int) -> None:
        self._states[slot] = None
        if hasattr(self._each[slot], "reset"):
            self._each[slot].reset()

    def act(self, slot: int, given: RawStep, flags: Array, controls: Array) -> None:
        """Write its action in `controls`. `flags` is the mask as one row."""
        decide = getattr(self._each[slot], "predict", self._each[slot])
        keywords = {self._mask: given.mask} if self._mask else {}
        if given.mask is None and self.actions.n_logits and isinstance(self._each[slot], Session):
            keywords = {"mask": [True] * self.actions.n_logits}  # a policy that trained with masks needs one
        obs = self._normalize(given.obs) if self._normalize else given.obs
        if self._as_sb3:
            action, self._states[slot] = decide(obs, state=self._states[slot], deterministic=True, **keywords)
        else:
            action = decide(obs, **keywords)
        self._write(action, controls)

    def _write(self, action: Any, controls: Array) -> None:
        try:
            for leaf, span in self._leaves:
                controls[span] = np.asarray(leaf.pick(action), float).reshape(span.stop - span.start)
        except (TypeError, ValueError, LookupError):
            controls[:] = np.nan
        choices, (low, high) = len(self.actions.sizes), self.actions.mapping[2:].tolist()
        for part, x in enumerate(controls.tolist()):
            inside = low[part] <= x <= high[part]
            if not ((inside and x.is_integer()) if part < choices else inside or np.isfinite(x)):
                raise UsageError(f"{self.name} returned {action!r:.200}, which is no action of {self.actions.space}")
            if not inside:
                controls[part] = edge = min(max(x, low[part]), high[part])
                if not self._told_of_bounds and abs(x - edge) > 1e-6 * abs(edge):  # more than float32's rounding
                    self._told_of_bounds = True
                    log.warning("%s goes beyond the bounds of the actions, and is clipped as a policy is.", self.name)


class RandomController:
    """Any legal action, as likely as any other. Its draws follow from each episode's key."""

    def __init__(self, space: Space, slots: int) -> None:
        self.actions = Actions(space)
        self._generators = [np.random.default_rng(0)] * slots
        self._options = np.split(np.arange(self.actions.n_logits), np.cumsum(self.actions.sizes))[:-1]
        self._bounds = self.actions.raw_bounds()
        self._bounded = (np.abs(self._bounds) < 2).all(axis=0)

    def reset(self, slot: int, key: int) -> None:
        self._generators[slot] = np.random.default_rng(keys.reset_seed(~key))  # unrelated to the environment's

    def act(self, slot: int, given: RawStep, flags: Array, controls: Array) -> None:
        rng, count = self._generators[slot], self.actions.n_continuous
        for part, options in enumerate(self._options):
            legal = options[flags[options]] if flags.size else options
            controls[part] = legal[rng.integers(len(legal))] - options[0]
        controls[len(self._options) :] = np.where(self._bounded, rng.uniform(-1, 1, count), rng.normal(size=count))
        offset, scale, low, high = self.actions.mapping
        controls[:] = (offset + scale * controls).clip(low, high)


def play_rule(
    rule: RuleController | RandomController, envs: RealEnvs, episodes: Array, cap: int | None
) -> list[EpisodeResult]:
    """Episodes go to the environments in the same waves as a policy's do."""
    slots = len(envs.obs)
    controls, idle = np.tile(rule.actions.mapping[0], (slots, 1)), RandomController(rule.actions.space, slots)

    def act(keys: Array, live: list[int], age: int) -> Array:
        for slot in range(slots):
            if age == 0 and slot in live:
                rule.reset(slot, int(keys[slot]))
            (rule if slot in live else idle).act(slot, envs.given(slot), envs.masks[slot], controls[slot])
        return controls

    results: list[EpisodeResult] = []
    for first in range(0, len(episodes), slots):
        keys = episodes[first : first + slots]
        results += play_episodes(envs, keys, functools.partial(act, keys), cap, rule.actions.inverse_ranges())
        if cap and any(result.capped for result in results[first:]):
            raise EndlessEpisodeError.after(cap)
    return results
