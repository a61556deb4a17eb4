"""The replay buffer: its memory, and its share of a checkpoint. kernels/replay.py fills it and draws from it."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from upslope.interfaces import FILLER, Array, Rollout, State
from upslope.jit.compiling import steady
from upslope.kernels import replay
from upslope.kernels.replay import NONE, Ring, Rows, Targets, Transitions
from upslope.spaces.actions import Actions
from upslope.spaces.images import is_image
from upslope.spaces.observations import Observations

BLOCK_BYTES = 8_000_000


def _layout(observations: Observations, frames: int) -> tuple[Array, Array]:
    """The `images` and `others` of a ring."""
    images, is_number, at = [], np.ones(observations.size, bool), 0
    for leaf, span in zip(observations.leaves, observations.spans, strict=True):
        if is_image(leaf.space):
            images.append((span.start, at, (span.stop - span.start) // frames))
            is_number[span], at = False, at + images[-1][2]
    return np.array(images, np.int64).reshape(-1, 3), np.flatnonzero(is_number)


def _rows(pixels: int, numbers: int, actions: Actions, capacity: int) -> Rows:
    def column(dtype: type, *width: int) -> Array:
        return np.zeros((capacity, *width), dtype)  # pages that no row has reached take no memory

    return Rows(
        pixels=column(np.uint8, pixels),
        numbers=column(np.float32, numbers),
        forbidden=column(bool, actions.n_logits),
        actions=column(np.float32, actions.size),
        rewards=column(np.float64),
        outcomes=column(np.int8),
        before=column(np.int64),
        behind=column(np.int64),
    )


def row_bytes(pixels: int, numbers: int, actions: Actions) -> int:
    return pixels + 4 * numbers + sum(column.nbytes for column in _rows(0, 0, actions, 1)) + 8  # with `following`


class ReplayBuffer:
    """Keeps the last `capacity` observations, raw. Each image is a stack of `frames`, of which each is kept once."""

    def __init__(self, observations: Observations, actions: Actions, frames: int, capacity: int, n_envs: int) -> None:
        images, others = _layout(observations, frames)
        self._observations, self._actions = observations, actions
        widths = int(images[:, 2].sum()), len(others), actions
        self._block = max(BLOCK_BYTES // row_bytes(*widths), 1)
        self.ring = Ring(
            rows=_rows(*widths, capacity),
            following=np.zeros(capacity, np.int64),
            written=np.zeros(1, np.int64),
            latest=np.full(n_envs, NONE, np.int64),
            sums=np.zeros((3, 3)),
            images=images,
            others=others,
            frames=frames if len(images) else 1,
        )
        self._add, self._sample = steady(replay.add), steady(replay.sample)

    def blank_batch(self, size: int) -> Transitions:
        obs, next_obs = np.zeros((2, size, self._observations.size), self._observations.dtype)
        actions, masks = np.zeros((size, self._actions.size), np.float32), np.ones((size, self._actions.n_logits), bool)
        return Transitions(obs, actions, np.zeros(size, np.float32), np.zeros(size, np.float32), next_obs, masks)

    def add(self, rollout: Rollout, reward_limit: float) -> None:
        self._add(self.ring, rollout, reward_limit)

    def sample(self, targets: Targets, key: int, batch: Transitions) -> bool:
        """Fill `batch`, unless no transition is whole yet."""
        return self._sample(self.ring, targets, key, batch)

    def state(self) -> State:
        """A full block of rows never changes, so it is offered under `blocks`, to be written once."""
        *full, last = self._spans()
        blocks = {f"replay-{span.stop}": functools.partial(self._take, span) for span in full}
        counts = {"count": self.ring.written.item(), "latest": self.ring.latest, "sums": self.ring.sums}
        return counts | {"block_rows": self._block, "last_block": self._take(last), "blocks": blocks}

    def restore(self, state: State) -> None:
        ring, capacity = self.ring, len(self.ring.following)
        ring.written[0], ring.latest[:], ring.sums[:] = state["count"], state["latest"], state["sums"]
        self._block = state["block_rows"]
        if self._block < 1 or ring.latest.max() >= ring.written[0] or not np.isfinite(ring.sums).all():
            raise ValueError("its replay buffer does not add up")
        *full, last = self._spans()
        for span in (*full, last):
            stored = state["last_block"] if span is last else state["blocks"][f"replay-{span.stop}"]()
            numbers = np.arange(span.start, span.stop)
            # A block may have been written while the ring still held more of it.
            rows = Rows(*(stored[name][len(stored[name]) - len(span) :] for name in Rows._fields))
            self._check(rows, numbers)
            for column, values in zip(ring.rows, rows, strict=True):
                column[numbers % capacity] = values
            ring.following[numbers % capacity] = NONE
            led = rows.before >= max(ring.written[0] - capacity, 0)
            ring.following[rows.before[led] % capacity] = numbers[led]

    def _spans(self) -> Iterator[range]:
        """The rows that are kept, block by block. The last block is not full, and may be empty."""
        count = self.ring.written.item()
        oldest = max(count - len(self.ring.following), 0)
        for first in range(oldest - oldest % self._block, count + 1, self._block):
            yield range(max(first, oldest), min(first + self._block, count))

    def _take(self, span: range) -> State:
        places = np.arange(span.start, span.stop) % len(self.ring.following)
        return {name: column[places] for name, column in self.ring.rows._asdict().items()}

    def _check(self, rows: Rows, numbers: Array) -> None:
        """The kernels index by these without looking."""
        if any(new.shape != (len(numbers), *old.shape[1:]) for new, old in zip(rows, self.ring.rows, strict=True)):
            raise ValueError("its replay buffer is not of these spaces and this size")
        choices = rows.actions[:, : len(self._actions.sizes)]
        linked = (rows.before < numbers) & (rows.behind < numbers) & (rows.outcomes >= 0) & (rows.outcomes <= FILLER)
        if not (linked.all() and ((choices >= 0) & (choices < self._actions.sizes)).all()):
            raise ValueError("its replay buffer holds steps that no run takes")
