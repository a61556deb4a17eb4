"""Comparing a compiled class with its Python form on the policy's own episodes, since random play misses lines."""

from __future__ import annotations

import logging

import numpy as np

from upslope.engines.player import Player
from upslope.envs.native.equivalence import DifferenceError
from upslope.envs.task import Task
from upslope.errors import RunError
from upslope.interfaces import Members
from upslope.kernels import keys
from upslope.policy.core import PolicyCore

log = logging.getLogger("upslope")

_TRAINED_PER_COMPARED = 5000  # steps; a compared one costs hundreds of compiled ones
_DURING, _AFTER = 100, 500  # steps to compare, at least
_LONGEST_DURING, _LONGEST_AFTER = 1000, 10_000


class CompiledEnvCheck:
    """It plays in an environment of its own, so when it does so has no effect on the run."""

    def __init__(self, tasks: list[Task], policy: PolicyCore, seed: int, steps: int) -> None:
        self._comparisons = [task.comparison for task in dict.fromkeys(tasks) if task.comparison]
        self._policy, self._key, self._quarter = policy, keys.fold(seed, keys.PERIODIC), steps / 4
        self._due = min(self._quarter, _DURING * _TRAINED_PER_COMPARED)

    def announce(self) -> None:
        for comparison in self._comparisons[:1]:
            if dropped := comparison.dropped:
                log.warning("The compiled class leaves out %s, which training never reads.", ", ".join(dropped))
            if carried := comparison.carried:
                log.warning(
                    "Each episode inherits %s from the one before. Every copy of the environment keeps its own, so the"
                    " result may depend on how many there are, and a resumed run starts them afresh. Set it in reset.",
                    ", ".join(carried),
                )

    def review(self, steps: int) -> None:
        """Compare if it is time: in each quarter of the run, and whenever the steps have doubled if that is cheap."""
        if self._comparisons and steps >= self._due:
            cost = self._compare(steps, _DURING, _LONGEST_DURING)
            self._due = steps + min(self._quarter, max(steps, cost * _TRAINED_PER_COMPARED))

    def conclude(self, steps: int) -> None:
        self._compare(steps, _AFTER, _LONGEST_AFTER)

    def _compare(self, steps: int, least: int, longest: int) -> int:
        """Play greedy and sampled episodes in turn. Gives the number of steps compared."""
        total, modes = 0, [False, True][: 1 + self._policy.samples]
        for comparison in self._comparisons:
            players = [Player(self._policy, comparison, longest, False, sampling) for sampling in modes]
            episodes, goal = iter(keys.spawn(keys.fold(self._key, -steps), 2 * least).reshape(-1, 1, 1)), total + least
            try:
                with comparison.isolated():
                    while total < goal:
                        for player in players:
                            members = Members(np.zeros(1, np.int64), np.zeros(1), next(episodes))
                            total += int(player.score(members)[0].lengths.sum())
            except DifferenceError as difference:
                raise RunError(
                    f"after {steps:,} steps of training, the compiled class differs from its Python form: {difference}."
                    "\nThe policy is kept. Leave env_backend at auto to train on the Python form."
                ) from None
        return total
