"""Whether to bootstrap at a time limit, going by whether the observation shows it coming (Pardo et al., 2018)."""

from __future__ import annotations

import numpy as np

from upslope.interfaces import RUNNING, TERMINATED, TRUNCATED, Array, Rollout, State
from upslope.kernels import entities
from upslope.policy.core import PolicyCore
from upslope.policy.normalizer import Normalizer
from upslope.spaces.observations import MOST_FEATURES
from upslope.storage.container import fill

_LEAST_LENGTH = 10
_FOR_CLOCK, _FOR_HIDDEN = 4, 16  # episodes that show each
# In standard deviations from a feature's mean. At the end a clock is about 1.7 away, and a cosine of the time 1.4.
_CLOCK, _VISIBLE = (1.5, 2.0), 0.9


class TimeLimit:
    """The limit is the length at which many episodes end and that none passes, whichever flag they end with.

    Where the last observations are on average like any others, it is a truncation. A critic that cannot see the end
    coming would blame it on whatever goes with being late, which biases every advantage. But if an episode can
    also end sooner, the flag stands: going on for ever would change what stopping is worth.

    Where a feature is a clock, the learner must not bootstrap there. No step is ever taken from the state after the
    last, so nothing would hold its value in check.
    """

    def __init__(self, policy: PolicyCore, normalizes_obs: bool) -> None:
        self._entities, self._normalizer = policy.entities, policy.normalizer
        size = policy.entities.size if policy.entities else policy.inputs.size
        self._serves = size <= MOST_FEATURES and not policy.packing
        self._own = self._serves and bool(policy.entities or not normalizes_obs)  # whether it gathers moments itself
        if self._own:
            self._normalizer = Normalizer(size)
        self.has_clock = self.terminates = False  # the second, once a termination has been taken for a truncation
        self.varies = False  # whether episodes differ in length
        self.length, self.count = 0, 0  # the longest episode, and how many were as long
        self.last_obs = np.zeros((3, size * self._serves))  # the sum, least and greatest of theirs
        self.clocks = np.zeros(self.last_obs.shape[1], bool)

    def see(self, rollout: Rollout, rows: Array, lengths: Array) -> None:
        """Change the outcomes at the limit. `rows` are the real steps, and `lengths` of the episodes that ended."""
        if self._entities and self._serves:  # rows that run out are a clock, though no one place shows it
            summaries = np.empty((rollout.rewards.size, self._entities.size), np.float32)
            entities.summarize(self._entities.layout, rollout.obs.reshape(len(summaries), -1), summaries)
            rollout = rollout._replace(obs=summaries.reshape(*rollout.rewards.shape, -1))
        if self._own:
            self._normalizer.see_rows(rollout.obs.reshape(rollout.rewards.size, -1), rows)
        if self._serves and len(lengths):
            self._mark(rollout, lengths)
        if self.has_clock:
            self._rule_out_cycles(rollout)

    def _rule_out_cycles(self, rollout: Rollout) -> None:
        """The hour of the day has its last value on earlier days too, and steps are taken from there."""
        features = np.flatnonzero(self.clocks)
        earlier = rollout.obs[:, :, features][rollout.outcomes == RUNNING]
        cycles = features[(earlier == self.last_obs[1, features]).any(0)]
        if len(cycles):
            self.last_obs[1, cycles], self.clocks[cycles] = -np.inf, False
            self.has_clock = bool(self.clocks.any())

    def _mark(self, rollout: Rollout, lengths: Array) -> None:
        longest, outcomes = int(lengths.max()), rollout.outcomes
        self.varies |= int(lengths.min()) < max(longest, self.length) or 0 < self.length < longest
        if longest > self.length:
            self.length, self.count, self.last_obs[:] = longest, 0, np.array([[0], [np.inf], [-np.inf]])
        if longest < max(self.length, _LEAST_LENGTH) or not self._normalizer.normalizes_obs:
            return
        t, n = (axis[lengths == longest] for axis in np.nonzero((outcomes == TERMINATED) | (outcomes == TRUNCATED)))
        obs, (total, least, greatest) = rollout.obs[t, n], self.last_obs
        self.count += len(obs)
        total += obs.sum(0, dtype=float)
        np.minimum(least, obs.min(0), out=least)
        np.maximum(greatest, obs.max(0), out=greatest)

        shift, scale, _ = self._normalizer.norm
        distances = np.abs((total / self.count - shift) * scale)
        steady = (least == greatest) & (self.count >= _FOR_CLOCK)
        self.clocks[:] = steady & (distances > _CLOCK[0]) & (distances < _CLOCK[1])
        self.has_clock = bool(self.clocks.any())
        if not self.varies and self.count >= _FOR_HIDDEN and distances.max() < _VISIBLE:
            t, n = (axis[outcomes[t, n] == TERMINATED] for axis in (t, n))
            self.terminates |= bool(len(t))
            # There is no final observation, so the last stands in for it.
            outcomes[t, n], rollout.final_values[t, n] = TRUNCATED, rollout.values[t, n]
            if rollout.final_obs.size:
                rollout.final_obs[t, n], rollout.final_masks[t, n] = rollout.obs[t, n], rollout.masks[t, n]

    def state(self) -> State:
        own = self._normalizer.tensors() if self._own else {}
        found = {"length": self.length, "count": self.count, "terminates": self.terminates, "varies": self.varies}
        return found | {"last_obs": self.last_obs, "clocks": self.clocks} | own

    def restore(self, state: State) -> None:
        self.length, self.count, self.last_obs[:] = state["length"], state["count"], state["last_obs"]
        self.clocks[:], self.has_clock = state["clocks"], bool(state["clocks"].any())
        self.terminates, self.varies = state["terminates"], state["varies"]
        fill(self._normalizer.tensors() if self._own else {}, state)
