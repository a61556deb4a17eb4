"""Forward and backward passes of an MLP whose weights lie in a flat vector.

A tower is a table with a row (offset, inputs, outputs) for each layer. At `offset` lies the layer's
(inputs, outputs) matrix, and after it the bias. `levels[i]` holds the input of layer i, row after row.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from upslope.interfaces import Array
from upslope.jit.compiling import f32, helper, inline, keep_loops_plain, kernel, subroutine, use_widest_vectors
from upslope.kernels.elementary import clip, tanh
from upslope.kernels.matmul import FROM_ZERO, matmul
from upslope.kernels.tiles import SQUARE, transpose_square

CHUNK = 128  # rows per pass, so that the activations stay in cache


class Mlp(NamedTuple):
    weights: Array
    actor: Array
    critic: Array
    relu: bool
    norm: Array  # (3, D): the shift, scale and limit of each observation feature


def aligned(*shape: int) -> Array:
    """float32 zeros that start on a cache line, since a vector load across two lines costs double."""
    size = int(np.prod(shape))
    padded = np.zeros(size + 16, np.float32)
    skip = -padded.ctypes.data % 64 // 4
    return padded[skip : skip + size].reshape(shape)


def workspace(mlp: Mlp, rows: int = CHUNK) -> Array:
    """The `levels` for passes of up to `rows` rows through any of the towers."""
    towers = mlp.actor, mlp.critic
    return aligned(max(map(len, towers)) + 1, rows * int(np.vstack(towers)[:, 1:].max()))


@inline
def normalized(x: Any, shift: Any, scale: Any, limit: Any) -> Any:
    return clip((x - shift) * scale, -limit, limit)


@inline
def normalize_row(norm: Array, obs: Array, out: Array) -> None:
    for j in range(len(obs)):
        out[j] = normalized(obs[j], norm[0, j], norm[1, j], norm[2, j])


@helper
def activate(x: Array, relu: bool) -> None:
    use_widest_vectors()
    if relu:
        for i in range(len(x)):
            x[i] = f32(0) if x[i] < 0 else x[i]
    else:
        for i in range(len(x)):
            x[i] = tanh(x[i])


@subroutine
def forward(weights: Array, tower: Array, relu: bool, levels: Array, rows: int) -> None:
    """Carry `rows` rows from `levels[0]` to `levels[-1]`."""
    for i in range(len(tower)):
        offset, n_in, n_out = tower[i, 0], tower[i, 1], tower[i, 2]
        matrix, bias = weights[offset:], weights[offset + n_in * n_out :]
        matmul(levels[i + 1], levels[i], matrix, bias, rows, n_out, n_in, n_in, 1, 0)
        if i + 1 < len(tower):
            activate(levels[i + 1, : rows * n_out], relu)


@kernel
def apply(mlp: Mlp, tower: Array, obs: Array, levels: Array, out: Array) -> None:
    """Write a tower's outputs for each row of raw observations."""
    width, n_out = obs.shape[1], tower[-1, 2]
    for top in range(0, len(obs), CHUNK):
        rows = min(CHUNK, len(obs) - top)
        for r in range(rows):
            normalize_row(mlp.norm, obs[top + r], levels[0, r * width :])
        forward(mlp.weights, tower, mlp.relu, levels, rows)
        for r in range(rows):
            for j in range(n_out):
                out[top + r, j] = levels[len(tower), r * n_out + j]


@subroutine
def transpose(weights: Array, tower: Array, out: Array, inputs: int) -> None:
    """Lay out as (outputs, inputs) each matrix that `backward` multiplies by, and the first's last `inputs` rows."""
    keep_loops_plain()
    for i in range(len(tower)):
        n_in, n_out = tower[i, 1] if i else inputs, tower[i, 2]
        offset = tower[i, 0] + (tower[i, 1] - n_in) * n_out
        source, target = weights[offset:], out[offset:]
        height, width = n_in - n_in % SQUARE, n_out - n_out % SQUARE
        for top in range(0, height, SQUARE):
            for left in range(0, width, SQUARE):
                transpose_square(source[top * n_out + left :], n_out, target[left * n_in + top :], n_in)
        for column in range(n_out):
            for row in range(height if column < width else 0, n_in):
                target[column * n_in + row] = source[row * n_out + column]


@helper
def through_activation(h: Array, upstream: Array, relu: bool) -> None:
    """Replace the activations `h` by the loss's derivative with respect to their inputs."""
    use_widest_vectors()
    if relu:
        for i in range(len(h)):
            h[i] = upstream[i] if h[i] > 0 else f32(0)
    else:
        for i in range(len(h)):
            h[i] = upstream[i] * (f32(1) - h[i] * h[i])


@inline
def layer_gradient(
    layer: Array, x: Array, stride: int, delta: Array, one: Array, rows: int, add: bool, grad: Array
) -> None:
    """Write or `add` to one layer's part of `grad`. Its inputs' rows lie `stride` apart, and `one` holds a 1."""
    offset, n_in, n_out = layer[0], layer[1], layer[2]
    matrix, bias, start_row = grad[offset:], grad[offset + n_in * n_out :], n_out if add else FROM_ZERO
    if n_out == 1 and stride == n_in:  # the same sums as a row, which fills the vectors
        matmul(matrix, delta, x, matrix, 1, n_in, rows, 0, 1, start_row)
    else:
        matmul(matrix, x, delta, matrix, n_in, n_out, rows, 1, stride, start_row)
    matmul(bias, one, delta, bias, 1, n_out, rows, 0, 0, start_row)  # with strides of zero, a row of ones


@subroutine
def backward(
    transposed: Array,
    tower: Array,
    relu: bool,
    levels: Array,
    upstream: Array,
    one: Array,
    rows: int,
    add: bool,
    grad: Array,
) -> None:
    """Write or `add` to `grad`, given the loss's derivative by the outputs in the last level.

    `upstream` is scratch of a level's size.
    """
    for i in range(len(tower) - 1, -1, -1):
        offset, n_in, n_out = tower[i, 0], tower[i, 1], tower[i, 2]
        layer_gradient(tower[i], levels[i], n_in, levels[i + 1], one, rows, add, grad)
        if i > 0:
            matmul(upstream, levels[i + 1], transposed[offset:], upstream, rows, n_in, n_out, n_out, 1, FROM_ZERO)
            through_activation(levels[i, : rows * n_in], upstream, relu)


@inline
def input_gradient(transposed: Array, tower: Array, levels: Array, rows: int, inputs: int, out: Array) -> None:
    """After `backward`, the loss's derivative by the tower's last `inputs` inputs, row after row."""
    n_out = tower[0, 2]
    matrix = transposed[tower[0, 0] + (tower[0, 1] - inputs) * n_out :]
    matmul(out, levels[1], matrix, out, rows, inputs, n_out, n_out, 1, FROM_ZERO)
