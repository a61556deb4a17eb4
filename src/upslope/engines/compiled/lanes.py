"""Many MLPs with different weights, side by side in the lanes of a vector register.

Every array here has a last axis of LANES. Sums run in the order of kernels.matmul, so the bits are the same.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from upslope.interfaces import Array
from upslope.jit.compiling import helper, inline, intrinsic, use_widest_vectors
from upslope.kernels.gru import Tape, copy, gate
from upslope.kernels.mlp import Mlp, activate, aligned, normalized, workspace
from upslope.policy.networks.gru import GruNetwork
from upslope.policy.networks.mlp import MlpNetwork

LANES = 16


class MlpLanes(NamedTuple):
    mlp: Mlp
    weights: Array  # (actor weights, LANES)
    levels: Array
    moments: Array  # (2, D, LANES)
    tape: Tape | None  # of a GRU


def blank_lanes(network: MlpNetwork) -> MlpLanes:
    mlp, tape = network.mlp, network.tapes(LANES)[0] if isinstance(network, GruNetwork) else None
    moments = np.zeros((2, mlp.norm.shape[1], LANES))
    return MlpLanes(mlp, aligned(network.actor_size, LANES), workspace(mlp, LANES), moments, tape)


def _neurons(count: int) -> Callable[..., None]:
    """A routine for `count` neurons at once, whose sums overlap in the processor."""
    vector, int64 = ir.VectorType(ir.FloatType(), LANES), ir.IntType(64)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, weights, x = (
            builder.bitcast(context.make_array(kind)(context, builder, array).data, vector.as_pointer())
            for kind, array in zip(signature.args[:3], args, strict=False)
        )
        n_in, first = args[3:]
        fma = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fma.v{LANES}f32"
        )

        def load(base: Any, index: Any) -> Any:
            return builder.load(builder.gep(base, [index]), align=4)

        neurons = [builder.add(first, int64(i)) for i in range(count)]
        rows = [builder.gep(weights, [builder.mul(n, builder.add(n_in, int64(1)))]) for n in neurons]
        sums = [cgutils.alloca_once_value(builder, load(row, n_in)) for row in rows]
        with cgutils.for_range(builder, n_in) as loop:
            factor = load(x, loop.index)
            for row, total in zip(rows, sums, strict=True):
                builder.store(builder.call(fma, [factor, load(row, loop.index), builder.load(total)]), total)
        for neuron, total in zip(neurons, sums, strict=True):
            builder.store(builder.load(total), builder.gep(out, [neuron]), align=4)

    @intrinsic
    def neurons(typing: Any, out: Any, weights: Any, x: Any, n_in: Any, first: Any) -> Any:
        return numba.void(out, weights, x, numba.int64, numba.int64), generate

    return neurons


_four, _one = _neurons(4), _neurons(1)


@helper
def load_lane(tower: Array, flat: Array, weights: Array, lane: int) -> None:
    """Put one MLP into a lane, neuron by neuron: each one's weights, then its bias."""
    for i in range(len(tower)):
        offset, n_in, n_out = tower[i, 0], tower[i, 1], tower[i, 2]
        source, target = flat[offset:], weights[offset:]
        for column in range(n_out):
            for row in range(n_in + 1):
                target[column * (n_in + 1) + row, lane] = source[row * n_out + column]


@inline
def _linear(weights: Array, layer: Array, x: Array, out: Array) -> None:
    own, n_in, n_out = weights[layer[0] :], layer[1], layer[2]
    for first in range(0, n_out - 3, 4):
        _four(out, own, x, n_in, first)
    for first in range(n_out - n_out % 4, n_out):
        _one(out, own, x, n_in, first)


@inline
def forward(mlp: Mlp, weights: Array, levels: Array) -> None:
    """Carry every lane from `levels[0]` to the actor's last level."""
    for i in range(len(mlp.actor)):
        _linear(weights, mlp.actor[i], levels[i], levels[i + 1])
        if i + 1 < len(mlp.actor):
            activate(levels[i + 1, : mlp.actor[i, 2] * LANES], mlp.relu)


@helper
def recur(tape: Tape, weights: Array, level: Array) -> None:
    """Advance every lane's GRU. Its state stays in `level`, after the inputs, where the MLP reads it."""
    h, size = level[tape.cell[0, 1] * LANES :], tape.cell[1, 1] * LANES
    _linear(weights, tape.cell[0], level, tape.by_input)
    _linear(weights, tape.cell[1], h, tape.by_state)
    gate(tape.by_input, tape.by_state, h, tape.states, size)
    copy(h, tape.states, size)


@inline
def seat(own: MlpLanes, flat: Array, lane: int) -> None:
    load_lane(own.mlp.actor, flat, own.weights, lane)
    _seat_cell(own.tape, flat, own.weights, lane)
    for j in range(own.moments.shape[1]):
        own.moments[0, j, lane] = own.moments[1, j, lane] = 0


@inline
def _seat_cell(tape: Tape | None, flat: Array, weights: Array, lane: int) -> None:
    if tape is not None:  # Numba drops such a branch only for an argument
        load_lane(tape.cell, flat, weights, lane)


@inline
def release(own: MlpLanes, lane: int, moments: Array) -> None:
    for j in range(moments.shape[1]):
        moments[0, j], moments[1, j] = own.moments[0, j, lane], own.moments[1, j, lane]


@inline
def act(own: MlpLanes, obs: Array, ages: Array, outputs: Array) -> None:
    _observe(own, obs)
    _remember(own.tape, own.weights, ages, own.levels[0])
    forward(own.mlp, own.weights, own.levels)
    last = own.levels[len(own.mlp.actor)]
    for j in range(outputs.shape[1]):
        for lane in range(len(obs)):
            outputs[lane, j] = last[j * LANES + lane]


@helper
def _observe(own: MlpLanes, obs: Array) -> None:
    """Turn the observations on their side, add them to the moments, and normalise them."""
    use_widest_vectors()
    (count, features), norm = obs.shape, own.mlp.norm
    for j in range(features):
        x, sums, squares = own.levels[0, j * LANES :], own.moments[0, j], own.moments[1, j]
        shift, scale, limit = norm[0, j], norm[1, j], norm[2, j]
        for lane in range(count):
            x[lane] = obs[lane, j]
        for lane in range(count):
            distance = np.float64(x[lane]) - shift
            sums[lane] += distance
            squares[lane] += distance * distance
            x[lane] = normalized(x[lane], shift, scale, limit)


@inline
def _remember(tape: Tape | None, weights: Array, ages: Array, level: Array) -> None:
    if tape is not None:
        features, width = tape.cell[0, 1], tape.cell[1, 1]
        for lane in range(len(ages)):
            for j in range(0 if ages[lane] else width):
                level[(features + j) * LANES + lane] = 0
        recur(tape, weights, level)
