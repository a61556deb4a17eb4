"""Comparing a compiled class with its Python form as a run goes on, since random play misses lines."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from upslope.engines.player import Player
from upslope.envs.native.equivalence import DifferenceError
from upslope.envs.task import Task
from upslope.errors import RunError, of_compiled_code
from upslope.interfaces import Members
from upslope.kernels import keys
from upslope.policy.core import PolicyCore

log = logging.getLogger("upslope")

_TRAINED_PER_COMPARED = 5000  # steps; a compared one costs hundreds of compiled ones
_DURING, _AFTER = 100, 500  # steps to compare, at least
_LONGEST_DURING, _LONGEST_AFTER = (200, 1000), (500, 10_000)  # of an episode, in a short run and in a long one


class CompiledEnvCheck:
    """It plays in an environment of its own, so it has no effect on a run in which it finds nothing.

    Each branch that the run reaches is compared. Unless it is `thorough`, that is all.
    """

    def __init__(self, tasks: list[Task], policy: PolicyCore, seed: int, steps: int, thorough: bool) -> None:
        self._classes = [task.compiled for task in dict.fromkeys(tasks) if task.compiled]
        self._thorough = thorough and bool(self._classes)
        self._policy, self._key, self._quarter = policy, keys.fold(seed, keys.PERIODIC), steps / 4
        self._due = min(self._quarter, _DURING * _TRAINED_PER_COMPARED)

    def announce(self) -> None:
        for compiled in self._classes[: self._thorough]:
            if (dropped := compiled.comparison.dropped) and not compiled.inputs:  # `auto` saw that nothing reads it
                log.warning("The compiled class leaves out %s, which training never reads.", ", ".join(dropped))
            if carried := compiled.comparison.carried:
                log.warning(
                    "Each episode inherits %s from the one before. Every copy of the environment keeps its own, so the"
                    " result may depend on how many there are, and a resumed run starts them afresh. Set it in reset.",
                    ", ".join(carried),
                )

    def compare_branches(self, steps: int) -> None:
        """Compare an episode for each arm that has been reached since last time."""
        for compiled in self._classes:
            if recordings := compiled.branches.take():
                with _after(steps):
                    compiled.compare(recordings)

    def review(self, steps: int) -> bool:
        """Compare the policy's episodes in each quarter of the run, and as the steps double if that is cheap.

        Says whether it did.
        """
        if not (self._thorough and steps >= self._due):
            return False
        cost = self._compare(steps, _DURING, int(np.clip(steps // 1000, *_LONGEST_DURING)))
        self._due = steps + min(self._quarter, max(steps, cost * _TRAINED_PER_COMPARED))
        return True

    def conclude(self, steps: int) -> None:
        if not self._thorough:
            return self.compare_branches(steps)
        self._compare(steps, _AFTER, int(np.clip(steps // 200, *_LONGEST_AFTER)))
        for branches in (compiled.branches for compiled in self._classes):
            reached, compared = ((branches.reached | branches.compared).bit_count(), branches.compared.bit_count())
            log.info("  compared %d of the %d branches reached, with Python", compared, reached)
            if places := branches.uncompared():
                lines = "; ".join(f"{Path(place.file).name}, line {place.line}" for place in places[:5])
                log.warning("Training reached lines that no replay in Python did, so they are not compared: %s.", lines)

    def _compare(self, steps: int, least: int, longest: int) -> int:
        """Play greedy and sampled episodes in turn. Gives the number of steps compared."""
        self.compare_branches(steps)
        total, modes = 0, [False, True][: 1 + self._policy.samples]
        for comparison in (compiled.comparison for compiled in self._classes):
            players = [Player(self._policy, comparison, longest, False, sampling) for sampling in modes]
            episodes, goal = iter(keys.spawn(keys.fold(self._key, -steps), 2 * least).reshape(-1, 1, 1)), total + least
            with _after(steps), comparison.comparing():
                while total < goal:
                    for player in players:
                        members = Members(np.zeros(1, np.int64), np.zeros(1), next(episodes))
                        total += int(player.score(members)[0].lengths.sum())
        return total


@contextlib.contextmanager
def _after(steps: int) -> Iterator[None]:
    with of_compiled_code():
        try:
            yield
        except DifferenceError as difference:
            raise RunError(
                f"after {steps:,} steps of training, the compiled class differs from its Python form: {difference}."
                "\nThe policy is kept. Leave env_backend at auto to train on the Python form."
            ) from None
