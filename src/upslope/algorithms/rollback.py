"""Undoing a search for novelty that overrode the costs, and found nothing."""

from __future__ import annotations

import numpy as np

from upslope.algorithms.novelty import ON, Novelty
from upslope.interfaces import Array, State
from upslope.policy.core import PolicyCore


class Rollback:
    """Keeps the policy that had learned to avoid every cost, and the learner's running `sums`, while the search lasts.

    That is also the policy to hand over, if the run stops before the search does.
    """

    def __init__(self, novelty: Novelty, policy: PolicyCore, sums: list[Array]) -> None:
        self._novelty, self._policy, self._live = novelty, policy, [*policy.changing(), *sums]
        self._kept: list[Array] = []

    def follow(self) -> None:
        """Between iterations."""
        if not self._novelty.overrides_costs:
            self._kept = []
        elif self._novelty.phase == ON:
            self._kept = self._kept or [array.copy() for array in self._live]
        else:
            self.undo()

    def undo(self) -> None:
        if self._kept:
            for array, kept in zip(self._live, self._kept, strict=True):
                array[...] = kept
            weights, self._kept = self._policy.actor.weights, []
            weights[:] = getattr(weights, "new_tensor", np.asarray)(self._policy.weights)  # on a device, a tensor

    def state(self) -> State:
        return {"kept": self._kept}

    def restore(self, state: State) -> None:
        self._kept = list(state["kept"])
        if self._kept and [array.shape for array in self._kept] != [array.shape for array in self._live]:
            raise ValueError("the policy that it keeps to go back to is of another shape")
