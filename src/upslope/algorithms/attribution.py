"""Whether rare events have anything to do with what the policy sees and does."""

from __future__ import annotations

import math

import numpy as np

from upslope.interfaces import Array, Rollout, State
from upslope.spaces.observations import MOST_FEATURES

_RECENT, _LEAST = 256, 32  # steps that an event's own is compared with


class Attribution:
    """A running z-test, against other steps, of each feature and action at the events, and of its absolute deviation.

    Once any differs, the events are `caused` for good: a policy may come to spend all of its time where they happen.
    """

    def __init__(self) -> None:
        self.caused, self.events = False, 0
        self.recent, self.sums = np.zeros((0, 0), np.float32), np.zeros(0)

    def see(self, rollout: Rollout, events: Array | None) -> None:
        """`events` flags some of the rollout's steps, or is None for none."""
        self.caused = self.caused or rollout.obs.shape[2] > MOST_FEATURES
        if self.caused or (events is None and rollout.rewards.size >= _RECENT):
            return
        steps = np.concatenate([rollout.obs, rollout.actions], 2, dtype=np.float32).reshape(rollout.rewards.size, -1)
        rows = np.concatenate([self.recent, steps]) if len(self.recent) else steps
        self.recent = rows[-_RECENT:] if len(steps) < _RECENT else self.recent
        if events is None or len(rows) < _LEAST:
            return
        columns = np.hstack([rows, np.abs(rows - rows.mean(0))], dtype=float)
        at_events = columns[-len(steps) :][events.ravel()]
        z = (at_events - columns.mean(0)) / (columns.std(0) + 1e-30)
        self.sums, self.events = z.clip(-3, 3).sum(0) + (self.sums if self.events else 0), self.events + len(z)
        self.caused = bool(np.abs(self.sums).max() > (2 + math.sqrt(2 * math.log(len(self.sums)))) * self.events**0.5)

    def state(self) -> State:
        return {"caused": self.caused, "events": self.events, "recent": self.recent, "sums": self.sums}

    def restore(self, state: State) -> None:
        self.caused, self.events, self.recent, self.sums = (state[name] for name in self.state())
