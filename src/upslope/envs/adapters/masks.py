"""Reading action masks from wherever an environment offers them."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from upslope.interfaces import Array
from upslope.spaces.actions import ALL_FALSE, Actions
from upslope.spaces.masks import KEYS, named_masks, observed_mask
from upslope.spaces.observation_check import Tell
from upslope.spaces.tree import Space

_PATIENCE = 64  # steps with no mask, after which one from reset is taken to be all that will come


def in_info(info: Mapping[str, Any]) -> Any:
    mask = info.get(KEYS[0])
    return info.get(KEYS[1]) if mask is None else mask


class Masks:
    """The masks of `count` environments. Each comes from the info, or else a method, or else the observation."""

    def __init__(self, observation_space: Space, actions: Actions, count: int, refuse: Tell) -> None:
        self._actions, self._refuse = actions, refuse
        self.key, self._named = observed_mask(observation_space, actions), named_masks(observation_space)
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
        return obs[self.key] if mask is None and self.key else mask

    def _see_none(self, index: int, call: str) -> None:
        if self._named and not self.offered_by:
            message = (
                f"observation[{self._named[0]!r}] does not have one flag for each of the {self._actions.n_logits}"
                " options, so it cannot forbid actions. Offer info['action_mask'] with that many, or rename the key."
            )
            self._refuse("mask", message, "observed")
        elif call == "step" and index in self._forbade and self.offered_by == {"reset"}:
            self._bare_steps += 1
            if self._bare_steps == _PATIENCE:
                message = "reset offers an action mask but step does not, so it would not hold. Offer it in both."
                self._refuse("mask", message, "reset")
