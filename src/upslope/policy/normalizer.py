"""Running statistics that put observations and rewards on a unit scale."""

from __future__ import annotations

import math

import numpy as np

from upslope.interfaces import Array
from upslope.kernels import entities, moments
from upslope.spaces.entities import Entities

_COUNT_DEVIATIONS = 2


class Normalizer:
    """Networks see `clip((obs - shift) * scale, -limit, limit)` and a value v means `value_offset + reward_scale * v`.

    Both start as the identity and change only between iterations.
    """

    def __init__(self, size: int) -> None:
        self.norm = np.repeat(np.array([[0], [1], [np.inf]], np.float32), size, axis=1)
        self.stats = np.zeros((2, size))  # mean and variance
        self.totals = np.zeros(3)  # observations seen, returns seen, and the sum of those returns' squares
        self.value_offset = np.zeros(1)
        self.sums = np.zeros((2, size))  # not yet merged

    @property
    def normalizes_obs(self) -> bool:
        return bool(self.totals[0])

    @property
    def frozen(self) -> bool:
        return bool(self.totals[0] == math.inf)

    def freeze(self) -> None:
        """Keep `norm` as it is for good: its statistics count as those of infinitely many observations."""
        self.totals[0] = math.inf

    @property
    def reward_scale(self) -> float:
        """The root mean square of the return less its offset. Unlike a deviation, it suits constant rewards."""
        _, count, squares = self.totals.tolist()
        return math.sqrt(squares / count) if squares else 1.0

    def see_returns(self, count: int, squares: float, kept: float = 1.0) -> None:
        """`kept` is the weight left to earlier returns."""
        _, seen, earlier = self.totals.tolist()
        self.totals[1], self.totals[2] = kept * seen + count, kept * earlier + squares

    def see_rows(self, obs: Array, rows: Array) -> None:
        if not self.frozen:
            self.accumulate(obs, rows, self.sums)
            self.see_sums(self.sums, len(rows))

    def accumulate(self, obs: Array, rows: Array, sums: Array) -> None:
        moments.accumulate(obs, rows, self.norm[0], sums)

    def see_sums(self, sums: Array, count: int) -> None:
        """Take the sums of (obs - shift) and of its square over `count` observations."""
        if not self.frozen:
            moments.merge(self.stats, int(self.totals[0]), sums, count, self.norm)
            self.totals[0] += count

    def arrays(self) -> list[Array]:
        return [self.norm, self.stats, self.totals, self.value_offset]

    def tensors(self) -> dict[str, Array]:
        return dict(zip(("obs_norm", "obs_stats", "totals", "value_offset"), self.arrays(), strict=False))


class EntityNormalizer(Normalizer):
    """For the features of a row, which all rows share and padding has no part in, and then for the context."""

    def __init__(self, of: Entities) -> None:
        super().__init__(of.size)
        self.entities, self.rows_seen, self.sums = of, np.zeros(1), np.zeros((2, of.size + 1))

    def accumulate(self, obs: Array, rows: Array, sums: Array) -> None:
        entities.accumulate(self.entities.layout, obs, rows, self.norm[0], sums)

    def see_sums(self, sums: Array, count: int) -> None:
        rows, edge = int(sums[0, -1]), self.entities.row_size
        for span, seen, added in (slice(edge), self.rows_seen[:1], rows), (slice(edge, None), self.totals[:1], count):
            moments.merge(self.stats[:, span], int(seen[0]), sums[:, span], added, self.norm[:, span])
            seen += added
        sums[:, -1] = 0
        # On a plant of another size, the count must stay close to what training saw.
        self.norm[1:, -1] = 1, _COUNT_DEVIATIONS * math.sqrt(self.stats[1, -1])

    def arrays(self) -> list[Array]:
        return [*super().arrays(), self.rows_seen]

    def tensors(self) -> dict[str, Array]:
        return super().tensors() | {"rows_seen": self.rows_seen}
