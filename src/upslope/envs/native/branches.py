"""Which arms of a compiled class's branches have been compared with Python, and episodes that took the others."""

from __future__ import annotations

import collections
import ctypes
from typing import NamedTuple

import numpy as np

from upslope.compiler import coverage
from upslope.compiler.layout import read_words
from upslope.compiler.refusal import Place
from upslope.envs.native import class_block as block
from upslope.interfaces import Array

_ATTEMPTS = 5  # at an arm, for each process. A replay may go another way.


class Recording(NamedTuple):
    """An episode, up to a step or a reset that took a new arm."""

    arms: int  # all that it took there
    key: int
    copy: int  # the index of the environment, if copies are not alike
    inherited: list[int]  # its row of state from before the reset, if episodes inherit numbers
    scheduled: Array
    controls: Array  # none if the episode outgrew its log


class Branches:
    def __init__(self, arms: coverage.Arms) -> None:
        self._places, self._words = arms.places, arms.words
        # For the block: the arms that need no recording, then a flag that it sets when it makes one.
        self.known = np.zeros(arms.words + 1, np.int64)
        self.homes: dict[int, Array] = {}
        self.waiting: list[Recording] = []
        self._compared = self._spent = self.reached = 0
        self._attempts = collections.Counter[int]()

    @property
    def compared(self) -> int:
        return self._compared

    @compared.setter
    def compared(self, arms: int) -> None:
        self._compared = arms
        self._publish()

    def uncompared(self) -> list[Place]:
        """Those that training has reached."""
        return sorted({self._places[number] for number in coverage.numbers_in(self.reached & ~self._compared)})

    def take(self) -> list[Recording]:
        """The recordings since last time. No environment may be stepping."""
        if not (self.waiting or self.known.item(-1)):
            return []
        for words in list(self.homes.values()):
            self.gather(words)
        taken, self.waiting[:] = list(self.waiting), []
        arms = 0
        for recording in taken:
            arms |= recording.arms
        self._attempts.update(coverage.numbers_in(arms))
        self.reached |= arms
        self._spent = sum(1 << number for number, count in self._attempts.items() if count >= _ATTEMPTS)
        self.known[-1] = 0
        self._publish()
        return taken

    def gather(self, home: Array) -> None:
        """Move the recordings of some environments to `waiting`."""
        address, saved, size = (home.item(word) for word in (block.KEPT, block.SAVED, block.CONTROLS))
        own = home.item(block.ROW) - home.item(block.OWN)
        while address:
            earlier, key, steps = read_words(address, block.RECORDING)
            count = block.RECORDING + self._words + own + steps * size
            words = np.frombuffer(ctypes.string_at(address, 8 * count), np.int64)[block.RECORDING :]
            arms, row, controls = np.split(words, [self._words, self._words + own])
            inherited, scheduled = np.split(row[block.INHERITED :], [saved])
            head = int.from_bytes(arms.tobytes(), "little"), key, row.item(block.COPY), inherited.tolist()
            self.waiting.append(
                Recording(*head, scheduled.view(float), controls.view(float).reshape(steps, size).copy())
            )
            address = earlier
        block.drop(home.ctypes.data)

    def _publish(self) -> None:
        self.known[:-1] = np.frombuffer((self._compared | self._spent).to_bytes(8 * self._words, "little"), np.int64)
