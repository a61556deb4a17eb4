"""A network over a set of rows (Deep Sets: Zaheer et al., 2017), which may point at one (Vinyals et al., 2015).

    context = the other observations, and log(1 + rows)
    e_i     = f(A x_i + B context)                  for each row that is not padding
    summary = context, mean_i e_i, max_i e_i
    logit_i = scorer(e_i), with M summary added in its first layer
    the other outputs, or the value = head(summary)

A pass takes a few observations, with their rows packed together, so padding is never computed.
Layers are tables as in kernels.mlp.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from upslope.interfaces import Array, SetLayout
from upslope.jit.compiling import f32, helper, inline, kernel, subroutine
from upslope.kernels import mlp
from upslope.kernels.matmul import FROM_ZERO, matmul
from upslope.kernels.mlp import CHUNK, activate, aligned, layer_gradient, normalized, through_activation
from upslope.kernels.vectors import LANES, add, load, multiply, splat, store, where_greater

PADDING = -1e9  # the logit of an empty row: finite, so that a set with no rows still has an action
_ROWS = 256  # after which a pass takes no further observation


class Tower(NamedTuple):
    """A part that it has no use for is an empty table."""

    embed: Array  # A and B
    mix: Array  # M
    scorer: Array
    head: Array


class DeepSet(NamedTuple):
    weights: Array
    actor: Tower
    critic: Tower
    relu: bool
    norm: Array  # (3, a row's features and then the context)
    layout: SetLayout


class Tape(NamedTuple):
    """What passes through a tower. The arrays are flat, row after row."""

    ends: Array  # observation n has the packed rows from ends[n] to ends[n + 1]
    places: Array  # each packed row's index in its observation
    x: Array
    rows: Array  # the scorer's levels, of which the first is e
    summaries: Array  # the head's levels, of which the first is the summary
    shared: Array  # for each observation, what is added to all of its rows; or the sum of their derivatives
    by_rows: Array  # scratch of a level's size
    by_pooled: Array  # the derivative by the mean and the maximum
    one: Array


def blank_tape(net: DeepSet) -> Tape:
    rows, towers = _ROWS + net.layout.rows, (net.actor, net.critic)
    by_row = int(np.vstack([net.actor.embed[:1], net.actor.scorer])[:, 2].max())
    widest = int(np.vstack([table for tower in towers for table in (tower.mix, tower.head)])[:, 1:].max())
    return Tape(
        ends=np.zeros(CHUNK + 1, np.int64),
        places=np.zeros(rows, np.int64),
        x=aligned(rows * net.actor.embed[0, 1]),
        rows=aligned(len(net.actor.scorer) + 1, rows * by_row),
        summaries=aligned(max(len(tower.head) for tower in towers) + 1, CHUNK * widest),
        shared=aligned(CHUNK * by_row),
        by_rows=aligned(max(rows * by_row, CHUNK * widest)),
        by_pooled=aligned(CHUNK * 2 * net.actor.embed[0, 2]),
        one=np.ones(1, np.float32),
    )


@inline
def is_present(layout: SetLayout, obs: Array, row: int) -> bool:
    start, found = np.uint64(layout.start + row * layout.width), False
    for j in range(np.uint64(layout.width)):
        found |= obs[start + j] != 0
    return found


@inline
def feature(layout: SetLayout, obs: Array, row: int, j: int) -> float:
    """Past the row's own comes its flag in the observation's mask."""
    if j < layout.width:
        return obs[np.uint64(layout.start + row * layout.width + j)]  # type: ignore[no-any-return]
    return obs[np.uint64(layout.flags + row)] if row < layout.pointed else f32(0)  # type: ignore[no-any-return]


@inline
def _summary_size(net: DeepSet) -> int:
    return int(net.actor.embed[1, 1] + 2 * net.actor.embed[1, 2])


@helper
def gather(net: DeepSet, obs: Array, which: Array, tape: Tape) -> int:
    """Normalise the observations that `which` begins with onto the tape, and say how many those are."""
    layout, width, others = net.layout, net.actor.embed[0, 1], len(net.layout.others)
    shift, scale, limit, stride = net.norm[0], net.norm[1], net.norm[2], _summary_size(net)
    count = packed = 0
    while count < min(len(which), CHUNK) and packed < _ROWS:
        seen, context = obs[which[count]], tape.summaries[0, count * stride :]
        for row in range(layout.rows):
            if is_present(layout, seen, row):
                for j in range(width):
                    x = normalized(feature(layout, seen, row, j), shift[j], scale[j], limit[j])
                    tape.x[np.uint64(packed * width + j)] = x
                tape.places[packed] = row
                packed += 1
        for j in range(others + 1):
            x = seen[layout.others[j]] if j < others else f32(math.log(1 + packed - tape.ends[count]))
            context[j] = normalized(x, shift[width + j], scale[width + j], limit[width + j])
        count += 1
        tape.ends[count] = packed
    return count


@helper
def _row_layer(net: DeepSet, layer: Array, shared: Array, x: Array, tape: Tape, count: int, out: Array) -> None:
    """`layer` on each row, plus the `shared` layer on the summary of its observation."""
    n_in, n_out, weights = layer[1], layer[2], net.weights
    bias, own_bias = weights[shared[0] + shared[1] * n_out :], weights[layer[0] + n_in * n_out :]
    matmul(
        tape.shared, tape.summaries[0], weights[shared[0] :], bias, count, n_out, shared[1], _summary_size(net), 1, 0
    )
    for n in range(count):
        top, rows, start = tape.ends[n], tape.ends[n + 1] - tape.ends[n], tape.shared[n * n_out :]
        for j in range(n_out):
            start[j] += own_bias[j]
        matmul(out[top * n_out :], x[top * n_in :], weights[layer[0] :], start, rows, n_out, n_in, n_in, 1, 0)


@helper
def _pool(e: Array, rows: int, width: int, out: Array) -> None:
    """Write the mean and then the maximum, which are zeros if there are no rows."""
    for left in range(0, width, LANES):
        total = most = load(e, left, (width - left) * (rows > 0))
        for row in range(1, rows):
            x = load(e, row * width + left, width - left)
            total, most = add(total, x), where_greater(x, most, x, most)
        store(out, left, width - left, multiply(total, splat(1 / max(rows, 1))))
        store(out, width + left, width - left, most)


@subroutine
def forward(net: DeepSet, tower: Tower, tape: Tape, count: int, out: Array) -> None:
    """Write the outputs of the `count` observations on the tape, one after another in the flat `out`."""
    context, width, packed, layout = tower.embed[1, 1], tower.embed[1, 2], tape.ends[count], net.layout
    _row_layer(net, tower.embed[0], tower.embed[1], tape.x, tape, count, tape.rows[0])
    activate(tape.rows[0, : packed * width], net.relu)
    for n in range(count):
        pooled = tape.summaries[0, n * _summary_size(net) + context :]
        _pool(tape.rows[0, tape.ends[n] * width :], tape.ends[n + 1] - tape.ends[n], width, pooled)
    pointed, others = _output_sizes(net, tower)
    if others:
        mlp.forward(net.weights, tower.head, net.relu, tape.summaries, count)
    if pointed:
        _row_layer(net, tower.scorer[0], tower.mix[0], tape.rows[0], tape, count, tape.rows[1])
        if len(tower.scorer) > 1:
            activate(tape.rows[1, : packed * tower.scorer[0, 2]], net.relu)
            mlp.forward(net.weights, tower.scorer[1:], net.relu, tape.rows[1:], packed)
    logits, rest = tape.rows[len(tower.scorer)], tape.summaries[len(tower.head)]
    for n in range(count):
        own = out[n * (pointed + others) :]
        for j in range(others):
            own[j + pointed * (j >= layout.first)] = rest[n * others + j]
        for row in range(pointed):
            own[layout.first + row] = PADDING
        for r in range(tape.ends[n], tape.ends[n + 1]):
            if tape.places[r] < pointed:
                own[layout.first + tape.places[r]] = logits[r]


@inline
def _output_sizes(net: DeepSet, tower: Tower) -> tuple[int, int]:
    """The scorer's and the head's."""
    return net.layout.pointed if len(tower.scorer) else 0, tower.head[-1, 2] if len(tower.head) else 0


@kernel
def apply(net: DeepSet, tower: Tower, obs: Array, which: Array, tape: Tape, out: Array) -> None:
    """Write a tower's outputs for the raw observations `which`, in the flat `out`."""
    top, size = 0, sum(_output_sizes(net, tower))
    while top < len(which):
        count = gather(net, obs, which[top:], tape)
        forward(net, tower, tape, count, out[top * size :])
        top += count


@helper
def transpose(net: DeepSet, tower: Tower, out: Array) -> None:
    """The matrices that `backward` multiplies by."""
    width = tower.embed[0, 2]
    mlp.transpose(net.weights, tower.head, out, 2 * width)
    mlp.transpose(net.weights, tower.mix, out, 2 * width)
    mlp.transpose(net.weights, tower.scorer, out, width)


@helper
def _shared_gradient(net: DeepSet, layer: Array, deltas: Array, tape: Tape, count: int, grad: Array) -> None:
    """Its output reached all the rows of an observation, so their derivatives are summed, into `tape.shared`."""
    width = layer[2]
    for n in range(count):
        for left in range(0, width, LANES):
            total = splat(0)
            for r in range(tape.ends[n], tape.ends[n + 1]):
                total = add(total, load(deltas, r * width + left, width - left))
            store(tape.shared, n * width + left, width - left, total)
    layer_gradient(layer, tape.summaries[0], _summary_size(net), tape.shared, tape.one, count, True, grad)


@helper
def _through_pool(e: Array, rows: int, width: int, pooled: Array, by_pooled: Array, by_rows: Array) -> None:
    """Add to each row's derivative its share of the mean's, and the maximum's to the first row that reaches it."""
    zero = splat(0)
    for left in range(0, width, LANES):
        share = multiply(load(by_pooled, left, width - left), splat(1 / max(rows, 1)))
        most, unclaimed = load(pooled, width + left, width - left), load(by_pooled, width + left, width - left)
        for at in range(left, rows * width, width):
            x = load(e, at, width - left)
            own = add(share, where_greater(most, x, zero, unclaimed))
            store(by_rows, at, width - left, add(load(by_rows, at, width - left), own))
            unclaimed = where_greater(most, x, unclaimed, zero)


@helper
def backward(net: DeepSet, tower: Tower, transposed: Array, tape: Tape, count: int, deltas: Array, grad: Array) -> None:
    """After `forward`, add to `grad`, given the loss's derivative by its `out`."""
    context, width, packed, first = tower.embed[1, 1], tower.embed[1, 2], tape.ends[count], net.layout.first
    pointed, others = _output_sizes(net, tower)
    logits, rest, scratch = tape.rows[len(tower.scorer)], tape.summaries[len(tower.head)], tape.by_rows
    for n in range(count):
        own = deltas[n * (pointed + others) :]
        for j in range(others):
            rest[n * others + j] = own[j + pointed * (j >= first)]
        for r in range(tape.ends[n], tape.ends[n + 1] if pointed else 0):
            logits[r] = own[first + tape.places[r]] if tape.places[r] < pointed else f32(0)

    if others:
        mlp.backward(transposed, tower.head, net.relu, tape.summaries, scratch, tape.one, count, True, grad)
        mlp.input_gradient(transposed, tower.head, tape.summaries, count, 2 * width, tape.by_pooled)
    if pointed:
        mlp.backward(transposed, tower.scorer, net.relu, tape.rows, scratch, tape.one, packed, True, grad)
        mlp.input_gradient(transposed, tower.scorer, tape.rows, packed, width, tape.by_rows)
        _shared_gradient(net, tower.mix[0], tape.rows[1], tape, count, grad)
        mixed, so_far = tower.mix[0, 2], 2 * width if others else FROM_ZERO
        matrix = transposed[tower.mix[0, 0] + context * mixed :]
        matmul(tape.by_pooled, tape.shared, matrix, tape.by_pooled, count, 2 * width, mixed, mixed, 1, so_far)
    else:
        for j in range(packed * width):
            scratch[j] = 0

    for n in range(count):
        top, rows = tape.ends[n] * width, tape.ends[n + 1] - tape.ends[n]
        pooled = tape.summaries[0, n * _summary_size(net) + context :]
        _through_pool(tape.rows[0, top:], rows, width, pooled, tape.by_pooled[n * 2 * width :], tape.by_rows[top:])
    through_activation(tape.rows[0, : packed * width], tape.by_rows, net.relu)
    layer_gradient(tower.embed[0], tape.x, tower.embed[0, 1], tape.rows[0], tape.one, packed, True, grad)
    _shared_gradient(net, tower.embed[1], tape.rows[0], tape, count, grad)


@kernel
def accumulate(layout: SetLayout, obs: Array, which: Array, center: Array, sums: Array) -> None:
    """As kernels.moments does, for a row's features and the context. The last column of `sums` counts the rows."""
    others = len(layout.others)
    width = len(center) - others - 1
    for n in which:
        count = 0
        for row in range(layout.rows):
            if is_present(layout, obs[n], row):
                count += 1
                for j in range(width):
                    _add_distance(feature(layout, obs[n], row, j), center, j, sums)
        for j in range(others):
            _add_distance(obs[n, layout.others[j]], center, width + j, sums)
        _add_distance(f32(math.log(1 + count)), center, width + others, sums)
        sums[0, -1] += count


@inline
def _add_distance(x: float, center: Array, j: int, sums: Array) -> None:
    distance = np.float64(x) - center[j]
    sums[0, j] += distance
    sums[1, j] += distance * distance


@kernel
def summarize(layout: SetLayout, obs: Array, out: Array) -> None:
    """For each observation, what no order changes: each feature's sum over the rows, the rest, and the count."""
    others = len(layout.others)
    width = out.shape[1] - others - 1
    for n in range(len(obs)):
        for j in range(out.shape[1]):
            out[n, j] = obs[n, layout.others[j - width]] if width <= j < width + others else 0
        for row in range(layout.rows):
            if is_present(layout, obs[n], row):
                out[n, -1] += 1
                for j in range(width):
                    out[n, j] += feature(layout, obs[n], row, j)
