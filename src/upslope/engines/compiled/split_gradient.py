"""A gradient as the sum of those of a batch's two halves, so that a second thread can take one, for the same bits."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from upslope.engines.compiled.gradient_thread import SHARED_WORK, GradientThread
from upslope.interfaces import Array
from upslope.jit import handoff
from upslope.jit.binding import bound
from upslope.jit.compiling import beside_first, helper, inline, kernel, steady, use_widest_vectors
from upslope.kernels.mlp import aligned

TRANSPOSE, DIFFERENTIATE = 0, 1  # the stages of a gradient
_LINE = 16  # floats in a cache line


class Sums(NamedTuple):
    """What each half adds up. In the end the first half's are the whole batch's."""

    grads: Array  # (halves, weights and padding); a batch too small to share has one half
    losses: Array  # (halves, _LINE): means over the whole batch


def blank_sums(weights: int, rows: int, cost: int) -> Sums:
    """`cost` is the weights that a row passes through."""
    halves = 2 if rows > 1 and rows * cost > SHARED_WORK else 1
    return Sums(aligned(halves, weights + -weights % _LINE), aligned(halves, _LINE))


@inline
def span(sums: Sums, half: int, count: int) -> tuple[int, int]:
    """The first and the end of a half's share of `count` things."""
    return count * half // len(sums.grads), count * (half + 1) // len(sums.grads)


_share = beside_first("share")  # (work, stage, half)


@helper
def _add(total: Array, part: Array) -> None:
    use_widest_vectors()
    for i in range(len(total)):
        total[i] += part[i]


@helper
def _gradient(work: Any, desk: Array, as_partner: bool) -> None:
    """A second thread that calls this `as_partner` takes the second halves of the calls that follow."""
    sums = work.sums
    if as_partner:
        address = handoff.take(desk)
        while address:
            theirs, stage = handoff.work_at(address, (work, len(desk)))
            _share(theirs, stage, len(theirs.sums.grads) - 1)
            handoff.finish(desk)
            address = handoff.take(desk)
        return
    for stage in range(DIFFERENTIATE + 1):
        address = handoff.address_of((work, stage))
        for half in range(len(sums.grads)):
            if half == 0 and len(sums.grads) > 1:
                handoff.offer(desk, address)
            if half == 0 or not handoff.done_by_partner(desk, address):
                _share(work, stage, half)
    for half in range(1, len(sums.grads)):
        _add(sums.grads[0], sums.grads[half])
        _add(sums.losses[0], sums.losses[half])


@kernel
def _gradient_of(work: Any, desk: Array, as_partner: bool) -> None:
    _gradient(work, desk, as_partner)


class SplitGradient:
    """Runs works of one class, each of `size` rows times weights."""

    def __init__(self, size: int) -> None:
        self._size, self._gradient = size, steady(_gradient_of)
        self._partner = GradientThread(waking=2e6, burst=2e-4)

    def run(self, work: Any) -> None:
        self._partner.run(functools.partial(self._gradient, work, self._partner.desk), self._size)

    def prepared(self, work: Any) -> Callable[[], None]:
        """A cheaper `run`, for a work that changes only inside its arrays."""
        return functools.partial(self._partner.run, bound(_gradient, work, self._partner.desk), self._size)
