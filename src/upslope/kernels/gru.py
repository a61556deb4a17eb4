"""The gated recurrent unit (Cho et al., 2014), in the form that PyTorch and ONNX's `linear_before_reset` share.

    a = x @ A + bias        b = h @ B + bias        each in three parts: reset, update and new
    r = sigmoid(a_r + b_r)  z = sigmoid(a_z + b_z)  n = tanh(a_n + r * b_n)        h' = n + z * (h - n)

A cell is a table like a tower's (see kernels.mlp), whose two layers are A and B. The MLP after it takes x and
h' side by side, so what needs no memory is learned as quickly as without.
"""

from __future__ import annotations

from typing import NamedTuple

from upslope.interfaces import Array
from upslope.jit.compiling import f32, helper, inline, kernel, use_widest_vectors
from upslope.kernels.elementary import tanh
from upslope.kernels.matmul import matmul
from upslope.kernels.mlp import CHUNK, Mlp, aligned, forward, layer_gradient, normalize_row


class Tape(NamedTuple):
    """A cell, and what passes through it. The arrays are flat, row after row."""

    cell: Array
    place: int  # of its state in a row of hidden states
    inputs: Array  # x and h
    by_input: Array  # a, then the gates, then the derivative by a
    by_state: Array  # b, then the derivative by b
    states: Array  # h'
    deltas: Array  # the derivative by h'


def blank_tape(cell: Array, place: int, rows: int) -> Tape:
    features, width = cell[:, 1].tolist()
    return Tape(cell, place, *(aligned(rows * size) for size in (features + width, 3 * width, 3 * width, width, width)))


@inline
def copy(target: Array, source: Array, count: int) -> None:
    for j in range(count):
        target[j] = source[j]


@helper
def gate(a: Array, b: Array, h: Array, out: Array, size: int) -> None:
    """Write `size` numbers of h' to `out`, and leave r, z and n in `a`."""
    use_widest_vectors()
    for j in range(2 * size):
        a[j] = f32(0.5) + f32(0.5) * tanh(f32(0.5) * (a[j] + b[j]))
    z, n, b_n = a[size:], a[2 * size :], b[2 * size :]
    for j in range(size):
        n[j] = tanh(n[j] + a[j] * b_n[j])
    for j in range(size):
        out[j] = n[j] + z[j] * (h[j] - n[j])


@helper
def _through_gates(a: Array, b: Array, h: Array, delta: Array, size: int) -> None:
    """Replace `a` and `b` by the derivatives by them, and `delta` by its share that reaches h directly."""
    use_widest_vectors()
    z, n, b_n = a[size:], a[2 * size :], b[2 * size :]
    for j in range(size):
        by_z = delta[j] * (h[j] - n[j]) * z[j] * (f32(1) - z[j])
        n[j] = delta[j] * (f32(1) - z[j]) * (f32(1) - n[j] * n[j])
        delta[j], z[j] = delta[j] * z[j], by_z
    for j in range(size):
        a[j], b_n[j] = n[j] * b_n[j] * a[j] * (f32(1) - a[j]), n[j] * a[j]
    copy(b, a, 2 * size)


@inline
def _linear(weights: Array, layer: Array, x: Array, stride: int, rows: int, out: Array) -> None:
    offset, n_in, n_out = layer[0], layer[1], layer[2]
    matmul(out, x, weights[offset:], weights[offset + n_in * n_out :], rows, n_out, n_in, stride, 1, 0)


@helper
def _step(weights: Array, tape: Tape, top: int, rows: int) -> None:
    """h' for `rows` rows from `top` on, whose h and a are on the tape."""
    features, width = tape.cell[0, 1], tape.cell[1, 1]
    stride, h = features + width, tape.inputs[features:]
    _linear(weights, tape.cell[1], h[top * stride :], stride, rows, tape.by_state[top * 3 * width :])
    for r in range(top, top + rows):
        a, b = tape.by_input[r * 3 * width :], tape.by_state[r * 3 * width :]
        gate(a, b, h[r * stride :], tape.states[r * width :], width)


@helper
def join(tape: Tape, top: int, rows: int, level: Array) -> None:
    """Lay out x and h' side by side for the MLP."""
    features, width = tape.cell[0, 1], tape.cell[1, 1]
    for r in range(rows):
        copy(level[r * (features + width) :], tape.inputs[(top + r) * (features + width) :], features)
        copy(level[r * (features + width) + features :], tape.states[(top + r) * width :], width)


@kernel
def apply(mlp: Mlp, tower: Array, tape: Tape, obs: Array, hidden_state: Array, levels: Array, out: Array) -> None:
    """Write a tower's outputs for each row of raw observations, and advance its part of `hidden_state`."""
    features, width, n_out = tape.cell[0, 1], tape.cell[1, 1], tower[-1, 2]
    for top in range(0, len(obs), CHUNK):
        rows = min(CHUNK, len(obs) - top)
        for r in range(rows):
            row = tape.inputs[r * (features + width) :]
            normalize_row(mlp.norm, obs[top + r], row)
            copy(row[features:], hidden_state[top + r, tape.place :], width)
        _linear(mlp.weights, tape.cell[0], tape.inputs, features + width, rows, tape.by_input)
        _step(mlp.weights, tape, 0, rows)
        join(tape, 0, rows, levels[0])
        forward(mlp.weights, tower, mlp.relu, levels, rows)
        for r in range(rows):
            copy(hidden_state[top + r, tape.place :], tape.states[r * width :], width)
            copy(out[top + r], levels[len(tower), r * n_out :], n_out)


@helper
def unroll(mlp: Mlp, tape: Tape, obs: Array, hidden_states: Array, rows: Array, counts: Array) -> None:
    """Run packed sequences (see kernels.sequences), each from the state that its first row was played with."""
    features, width = tape.cell[0, 1], tape.cell[1, 1]
    stride, top = features + width, 0
    for r in range(len(rows)):
        normalize_row(mlp.norm, obs[rows[r]], tape.inputs[r * stride :])
    _linear(mlp.weights, tape.cell[0], tape.inputs, stride, len(rows), tape.by_input)
    for t in range(len(counts)):
        for r in range(top, top + counts[t]):
            h = tape.states[(r - counts[t - 1]) * width :] if t else hidden_states[rows[r], tape.place :]
            copy(tape.inputs[r * stride + features :], h, width)
        _step(mlp.weights, tape, top, counts[t])
        top += counts[t]


@helper
def backward(transposed: Array, tape: Tape, counts: Array, rows: int, one: Array, grad: Array) -> None:
    """Write the cell's part of `grad`, given in `deltas` what each h' adds to the loss through the MLP."""
    features, width = tape.cell[0, 1], tape.cell[1, 1]
    stride, h, top = features + width, tape.inputs[features:], rows
    for t in range(len(counts) - 1, -1, -1):
        top -= counts[t]
        for r in range(top, top + counts[t]):
            a, b = tape.by_input[r * 3 * width :], tape.by_state[r * 3 * width :]
            _through_gates(a, b, h[r * stride :], tape.deltas[r * width :], width)
        if t:
            earlier, direct = tape.deltas[(top - counts[t - 1]) * width :], tape.deltas[top * width :]
            for j in range(counts[t] * width):
                earlier[j] += direct[j]
            b, matrix = tape.by_state[top * 3 * width :], transposed[tape.cell[1, 0] :]
            matmul(earlier, b, matrix, earlier, counts[t], width, 3 * width, 3 * width, 1, width)
    for top in range(0, rows, CHUNK):
        count, a, b = min(CHUNK, rows - top), tape.by_input[top * 3 * width :], tape.by_state[top * 3 * width :]
        layer_gradient(tape.cell[0], tape.inputs[top * stride :], stride, a, one, count, top > 0, grad)
        layer_gradient(tape.cell[1], h[top * stride :], stride, b, one, count, top > 0, grad)
