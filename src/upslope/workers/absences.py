"""Crediting an agent with what it is paid while it is away from its game, or after it has finished.

That pay belongs to the agent's last step, so the step is held back until the agent returns or the game ends,
which may be in a later rollout. Each agent's steps are then moved together, so that they follow one another.
"""

from __future__ import annotations

import functools

import numpy as np

from upslope.interfaces import (
    AWAY,
    FILLER,
    RUNNING,
    TERMINATED,
    Array,
    Members,
    Metrics,
    Rollout,
    Scores,
    State,
    Workers,
)
from upslope.policy.core import PolicyCore
from upslope.storage.container import fill

_OF_A_STEP = ("obs", "masks", "actions", "log_probs", "rewards", "outcomes", "final_values")


class Absences:
    """For `count` agents' rows. Rollouts stay as they are until one shows such pay, or an agent that may return."""

    def __init__(self, policy: PolicyCore, count: int) -> None:
        self._policy, self._count, self._active = policy, count, False

    @functools.cached_property
    def _held(self) -> dict[str, Array]:
        """At most one step for each row, with an outcome of FILLER for none."""
        policy, count = self._policy, self._count
        width, dtype = (policy.packing.width, np.uint8) if policy.packing else (policy.inputs.size, policy.inputs.dtype)
        return {
            "obs": np.zeros((count, width), dtype),
            "masks": np.ones((count, policy.actions.n_logits), bool),
            "actions": np.zeros((count, policy.actions.size), np.float32),
            "log_probs": np.zeros(count, np.float32),
            "rewards": np.zeros(count),
            "outcomes": np.full(count, FILLER, np.int8),
            "final_values": np.zeros((count, 1), np.float32),
            "waiting": np.zeros(count, bool),  # whether the row's last step may still be paid for
            "owed": np.zeros(count),  # pay from before the agent's first step, which counts with that step
        }

    def settle(self, rollout: Rollout) -> None:
        """Rearrange a rollout in place."""
        outcomes = rollout.outcomes
        if not self._active:
            left = (outcomes == AWAY) & (rollout.endings == RUNNING)
            self._active = bool(left.any() or rollout.rewards[outcomes == FILLER].any())
        if self._active:
            values = np.zeros((self._count, 1), np.float32)  # the weights have moved since those steps were taken
            self._policy.actor.values(self._held["obs"], values)
            for n in range(self._count):
                self._settle_row(rollout, n, values[n])
        outcomes[outcomes == AWAY] = TERMINATED

    def _settle_row(self, rollout: Rollout, n: int, value: Array) -> None:
        held, length = self._held, len(rollout.outcomes)
        if rollout.restarted[n]:
            held["outcomes"][n], held["waiting"][n], held["owed"][n] = FILLER, False, 0
        names = [name for name in _OF_A_STEP if getattr(rollout, name).size]
        steps = {name: np.concatenate([held[name][n : n + 1], getattr(rollout, name)[:, n]]) for name in names}
        values = np.concatenate([value[None], rollout.values[:, n]])
        real = self._credit(steps["rewards"], steps["outcomes"], rollout.endings[:, n].tolist(), n)

        following, held["outcomes"][n], held["masks"][n] = length + 1, FILLER, True
        if held["waiting"][n] or len(real) > length:
            following = real.pop()
            for name in names:
                held[name][n] = steps[name][following]
        first = length - len(real)
        for name in names:
            getattr(rollout, name)[first:, n] = steps[name][real]
        rollout.outcomes[:first, n], rollout.rewards[:first, n] = FILLER, 0
        rollout.values[first:, n] = values[[*real, following]]

    def _credit(self, rewards: Array, outcomes: Array, endings: list[int], n: int) -> list[int]:
        """Move one row's pay to the steps that earned it, and list those. The held step comes first."""
        real = [0] if outcomes[0] != FILLER else []
        waiting, owed = bool(self._held["waiting"][n]), float(self._held["owed"][n])
        for t, ending in enumerate(endings, 1):
            if outcomes[t] != FILLER:
                if waiting and outcomes[real[-1]] == AWAY:  # it is back, so its episode goes on
                    outcomes[real[-1]] = RUNNING
                real.append(t)
                rewards[t], owed, waiting = rewards[t] + owed, 0.0, outcomes[t] != RUNNING
            elif waiting:
                rewards[real[-1]] += rewards[t]
            else:
                owed += rewards[t]
            if ending != RUNNING:
                waiting, owed = False, 0.0
        self._held["waiting"][n], self._held["owed"][n] = waiting, owed
        return real

    def state(self) -> State:
        return {"absences": self._held} if self._active else {}

    def restore(self, state: State) -> None:
        self._active = "absences" in state
        if self._active:
            fill(held := self._held, state["absences"])
            sizes, outcomes = self._policy.actions.sizes, held["outcomes"]
            choices = held["actions"][:, : len(sizes)]
            known = (outcomes >= RUNNING) & (outcomes <= AWAY) & ~(held["waiting"] & (outcomes == FILLER))
            if not (known.all() and ((choices >= 0) & (choices < sizes)).all()):
                raise ValueError("its agents hold steps that no run takes")


class GameWorkers:
    """Workers in a PettingZoo environment, whose rollouts are settled once they have been logged for replay."""

    def __init__(self, workers: Workers, absences: Absences) -> None:
        self._workers, self._absences = workers, absences

    def collect(self, start: int) -> tuple[Rollout, list[Metrics]]:
        rollout, infos = self._workers.collect(start)
        self._absences.settle(rollout)
        return rollout, infos

    def score(self, members: Members) -> tuple[Scores, list[Metrics]]:
        return self._workers.score(members)
