"""The kernels that step a batch of compiled environments, through the address of their block."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from upslope.interfaces import RUNNING, TRUNCATED, Array
from upslope.jit.compiling import inline, intrinsic, keep_loops_plain, kernel
from upslope.kernels.disturbances import Disturbances, begin, draw, send, sense
from upslope.kernels.keys import NEXT, fold
from upslope.kernels.moments import all_finite

# home, state, streams, left, controls, obs, masks, infos, rewards, outcomes, cursor, and whether to reset
SIGNATURE = types.void(
    types.int64,
    types.float64[:, ::1],
    types.int64[::1],
    types.int64[::1],
    types.float64[:, ::1],
    types.float32[:, ::1],
    types.boolean[:, ::1],
    types.float64[:, ::1],
    types.float64[::1],
    types.int8[::1],
    types.int64[::1],
    types.boolean,
)


@intrinsic
def advance(typing: Any, address: Any, operands: Any) -> Any:
    """Call a compiled block, letting its exceptions through."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        convention = context.call_conv
        kind = convention.get_function_type(types.none, SIGNATURE.args)
        block = builder.inttoptr(args[0], kind.as_pointer())
        values = cgutils.unpack_tuple(builder, args[1])
        status, _ = convention.call_function(builder, block, types.none, SIGNATURE.args, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(address, types.Tuple(SIGNATURE.args)), generate


class NotFiniteError(Exception):
    """A kernel met NaN or infinity; `NativeEnvs.blame` finds out where."""


class EnvBatch(NamedTuple):
    block: int  # the address of the compiled environment
    home: int
    limit: int
    state: Array  # each row ends with the scheduled values that its episode began with
    scheduled: Array  # those for the episodes that begin now
    spans: Array  # of the draws that are added to them
    disturbances: Disturbances  # of no rows, if there are none
    obs: Array
    masks: Array
    infos: Array  # the numbers in each one's last info, or NaN. Under requirements, they are kept up at every step
    episodes: Array  # the key of each episode in progress
    streams: Array
    left: Array  # the steps that the time limit allows after the one in hand
    rewards: Array
    outcomes: Array
    cursor: Array  # the environment being advanced, and the steps taken: for error messages


@inline
def _advance(batch: EnvBatch, controls: Array, resetting: bool) -> None:
    inputs = batch.home, batch.state, batch.streams, batch.left, controls
    outputs = batch.obs, batch.masks, batch.infos, batch.rewards, batch.outcomes
    advance(batch.block, inputs + outputs + (batch.cursor, resetting))


@kernel
def step(batch: EnvBatch, controls: Array) -> bool:
    batch.cursor[1] += 1
    for i in range(len(batch.left)):
        batch.left[i] -= 1
    if len(batch.disturbances.ages):
        send(batch.disturbances, controls)
        _advance(batch, batch.disturbances.arrived, False)
        sense(batch.disturbances, batch.obs)
    else:
        _advance(batch, controls, False)
    ended, total = False, 0.0
    for i in range(len(batch.left)):
        if batch.outcomes[i] == RUNNING and batch.left[i] <= 0:
            batch.outcomes[i] = TRUNCATED
        ended |= batch.outcomes[i] != RUNNING
        total += batch.rewards[i]
    if not (math.isfinite(total) and all_finite(batch.obs)):
        raise NotFiniteError
    return ended


@kernel
def restart(batch: EnvBatch, chain: bool) -> None:
    """Reset wherever an episode has ended: by the key in `episodes`, or by the next in its `chain`."""
    keep_loops_plain()
    for i in range(len(batch.left)):
        if batch.outcomes[i] != RUNNING:
            if chain:
                batch.episodes[i] = fold(batch.episodes[i], NEXT)
            batch.streams[i], batch.left[i] = batch.episodes[i], batch.limit
            for j in range(len(batch.scheduled)):
                batch.state[i, j - len(batch.scheduled)] = batch.scheduled[j]
            if len(batch.scheduled):
                draw(batch.state[i, batch.state.shape[1] - len(batch.scheduled) :], batch.spans, batch.episodes[i])
    _advance(batch, batch.state[:0], True)
    if len(batch.disturbances.ages):
        begin(batch.disturbances, batch.episodes, batch.outcomes, batch.obs)
    if not all_finite(batch.obs):
        raise NotFiniteError
