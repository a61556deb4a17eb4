"""Reading action masks from wherever an environment offers them."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorWrapper

from upslope.envs.checks.running_stats import all_layers
from upslope.envs.multi_agent.game import is_game
from upslope.envs.multi_agent.turns import SequentialEnv
from upslope.interfaces import Array
from upslope.spaces.actions import ALL_FALSE, Actions
from upslope.spaces.masks import KEYS, named_masks, observed_mask
from upslope.spaces.observation_check import Tell
from upslope.spaces.tree import Space

_WRAPPERS = (gymnasium.Wrapper, VectorWrapper)
_PATIENCE = 64  # steps with no mask, after which one from reset is taken to be all that will come


def in_info(info: Mapping[str, Any]) -> Any:
    mask = info.get(KEYS[0])
    return info.get(KEYS[1]) if mask is None else mask


def _holders(env: Any) -> Iterator[tuple[Any, str]]:
    """Each layer with an attribute of a mask's name, from the outside in. No property is run."""
    while env is not None:
        for name in reversed(KEYS):
            if hasattr(type(env), name) or hasattr(env, name):
                yield env, name
        env = env.env if isinstance(env, _WRAPPERS) else None


def _needs_arguments(layer: Any, name: str) -> bool:
    """As does Taxi's `action_mask(state)`."""
    if inspect.isroutine(inspect.getattr_static(layer, name, None)):
        try:
            inspect.signature(getattr(layer, name)).bind()
        except TypeError:
            return True
    return False


class OwnMask:
    """An environment's method, property or attribute. It is sought until found, since `reset` may be what sets it."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.place: tuple[Any, str] | None = None

    def seek(self) -> bool:
        self.place = self.place or next((each for each in _holders(self._env) if not _needs_arguments(*each)), None)
        return bool(self.place)

    def __call__(self) -> Any:
        value = getattr(*self.place) if self.seek() and self.place else None
        return value() if callable(value) else value


def out_of_reach(env: Any, actions: Actions) -> str | None:
    """Why something that looks like a mask cannot be read, if there is any such thing."""
    inside = list(all_layers(env, set()))
    seen = [getattr(x, "single_observation_space", getattr(x, "observation_space", None)) for x in inside]
    masks = [None if space is None else observed_mask(space, actions) for space in seen]
    for layer, outer, mask in zip(inside, masks, masks[1:], strict=False):
        if mask and not outer and isinstance(layer, _WRAPPERS):
            return (
                f"{type(layer).__name__} hides {mask.name('observation')}, so it cannot forbid actions. Remove that"
                " wrapper, since upslope flattens a Dict itself, or offer info['action_mask']."
            )
    game = env.game.env if isinstance(env, SequentialEnv) else env
    for layer, name in (each for part in inside or [game] for each in _holders(game if part is env else part)):
        if is_game(layer) or _needs_arguments(layer, name):
            why = "does not say which agent's it is" if is_game(layer) else "takes arguments"
            return f"{type(layer).__name__}.{name} {why}, so it cannot forbid actions. Offer info['action_mask']."
    return None


class Masks:
    """The masks of `count` environments like `env`. Each is the info's, or else its own, or else the observation's."""

    def __init__(self, env: Any, observation_space: Space, actions: Actions, count: int, refuse: Tell) -> None:
        self._actions, self._refuse = actions, refuse
        self.key, self._named = observed_mask(observation_space, actions), named_masks(observation_space)
        self._unexamined = env
        self._all, self._none = np.ones((count, actions.n_logits), bool), np.ones((count, 0), bool)
        self.given: list[Any] = [None] * count  # as the environments returned them
        self.offered_by: set[str] = set()  # "reset", "step" or both
        self._bare_steps, self._forbade = 0, set[int]()

    @property
    def rows(self) -> Array:
        return self._all if self.offered_by else self._none

    def part(self, span: slice) -> Masks:
        """Some of the rows, over the same memory."""
        some = copy.copy(self)
        some._all, some._none, some.given = self._all[span], self._none[span], self.given[span]
        some._forbade = set()
        return some

    def read(self, index: int, call: str, obs: Any, info: Mapping[str, Any], method: Callable[[], Any] | None) -> None:
        """Where no mask is offered, every action is allowed."""
        if not self._all.size:
            return
        self.given[index] = mask = self._find(obs, info, method)
        if mask is None:
            self._all[index] = True
            self._see_none(index, call)
            return
        self.offered_by.add(call)
        if not self._actions.write_flags(mask, self._all[index]):
            self._refuse("mask", f"{ALL_FALSE} End the episode there, or allow one.", "empty")
            self._all[index] = True
        if "step" not in self.offered_by and not self._all[index].all():
            self._forbade.add(index)

    def read_final(self, index: int, obs: Any, info: Mapping[str, Any], method: Callable[[], Any] | None) -> bool:
        """At a time limit. No action follows, so a mask that is missing or allows none leaves the one before."""
        row = self._all[index].copy()
        with contextlib.suppress(Exception):  # a method may not expect to be called past the end
            if row.size and (mask := self._find(obs, info, method)) is not None:
                if self._actions.write_flags(mask, row):
                    self._all[index] = row
                    self.offered_by.add("step")
                return True
        return False

    def allow_all(self, span: slice) -> None:
        self._all[span] = True

    def _find(self, obs: Any, info: Mapping[str, Any], method: Callable[[], Any] | None) -> Any:
        if (mask := in_info(info)) is None and method:
            mask = method()
            mask = None if isinstance(mask, bool) else mask  # a setting that has a mask's name
        return self.key.pick(obs) if mask is None and self.key else mask

    def _see_none(self, index: int, call: str) -> None:
        env, self._unexamined = self._unexamined, None
        if env is not None and not self.offered_by and (message := out_of_reach(env, self._actions)):
            self._refuse("mask", message, "hidden")
        elif self._named and not self.offered_by:
            names, count = " or ".join(mask.name("observation") for mask in self._named), self._actions.n_logits
            fault = "is not the one mask with" if self._named[1:] else "does not have"
            message = (
                f"{names} {fault} one flag for each of the {count} options, so it cannot forbid actions."
                " Offer info['action_mask'] with that many, or rename the key."
            )
            self._refuse("mask", message, "observed")
        elif call == "step" and index in self._forbade and self.offered_by == {"reset"}:
            self._bare_steps += 1
            if self._bare_steps == _PATIENCE:
                message = "reset offers an action mask but step does not, so it would not hold. Offer it in both."
                self._refuse("mask", message, "reset")
