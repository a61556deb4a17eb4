"""What stands between a wrong argument and a wild read or write."""

import os
import pickle
from typing import NamedTuple

import numba
import numpy as np
import pytest

from upslope.jit import handoff
from upslope.jit.compiling import steady
from upslope.kernels import optimizers
from upslope.kernels.matmul import matmul


class Pair(NamedTuple):
    values: np.ndarray
    scale: float


@numba.njit
def scaled_sum(pair, extra, shift):
    return pair.scale * pair.values.sum() + extra.sum() + shift


ONES = np.ones(4, np.float32)
FIRST = (Pair(ONES, 2.0), ONES, 0.5)


@pytest.mark.parametrize(
    "other",
    [
        np.ones(4, np.int32),
        np.ones(4, np.uint8),
        np.ones(4, np.float64),
        np.ones((4, 1), np.float32),
        np.arange(8, dtype=np.float32)[::2],
        np.broadcast_to(np.float32(1), 4),
        np.frombuffer(bytes(16), np.float32),  # read-only
        1.0,
        None,
        (1.0, 2.0),
    ],
    ids=lambda other: str(numba.typeof(other)),
)
def test_a_steady_kernel_refuses_other_types_at_any_depth(other):
    call = steady(scaled_sum)
    assert call(*FIRST) == 12.5
    with pytest.raises(TypeError, match="argument 2 of scaled_sum must stay"):
        call(FIRST[0], other, 0.5)
    with pytest.raises(TypeError, match="argument 1 of scaled_sum must stay"):
        call(Pair(other, 2.0), ONES, 0.5)
    assert call(*FIRST) == 12.5


def test_a_steady_kernel_does_not_round_a_number_to_the_type_of_the_first():
    call = steady(scaled_sum)
    assert call(FIRST[0], ONES, 1) == 13
    with pytest.raises(TypeError, match="int64, but it is float64"):
        call(*FIRST)
    with pytest.raises(TypeError):
        call(*FIRST[:2])


def test_a_steady_kernel_takes_what_fits_and_asks_numba_only_when_something_changed(monkeypatch):
    call = steady(scaled_sum)
    assert [call(FIRST[0], ONES, shift) for shift in (0.5, 1, np.float64(2), 0.5)] == [12.5, 13, 14, 12.5]
    monkeypatch.delattr(numba, "typeof")
    assert call(*pickle.loads(pickle.dumps(FIRST))) == 12.5
    assert call(Pair(np.ones(9, np.float32)[2:], 1.0), np.ones(1, np.float32), 0.0) == 8


def test_a_second_partner_finds_no_work_while_the_first_has_it():
    take, desk = numba.njit(lambda desk: handoff.take(desk)), np.array([4096])
    assert [take(desk), take(desk)] == [4096, 0]


def test_the_suite_runs_with_every_index_checked():
    if os.environ.get("UPSLOPE_CHECKS") == "0":
        pytest.skip("UPSLOPE_CHECKS turns the checks off")
    p, short = np.zeros(8, np.float32), np.zeros(8, np.float32)[:7]
    with pytest.raises(IndexError):
        optimizers.sgd(p, p.copy(), short, optimizers.Rule(momentum=0.5), 0.1, 1.0)
    with pytest.raises(AssertionError):
        numba.njit(lambda c, x: matmul(c, x, x, x, 2, 4, 2, 2, 1, 0))(short, p)
