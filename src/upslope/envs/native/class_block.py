"""The block of a compiled class: one kernel, the same for every class, that calls its `reset` and `step`."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from upslope.compiler import heap
from upslope.compiler.translate.entry import ARGUMENTS
from upslope.interfaces import RUNNING, Array
from upslope.jit.compiling import intrinsic, kernel

RESET, STEP, CONSTANTS, FAILURE = range(heap.WORDS, heap.WORDS + 4)  # what follows the heap's own words


@intrinsic
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(args[0], ir.FunctionType(word, [word] * len(ARGUMENTS)).as_pointer())
        return builder.call(function, [builder.extract_value(args[1], index) for index in range(len(ARGUMENTS))])

    return types.int64(types.int64, types.UniTuple(types.int64, len(ARGUMENTS))), generate


@intrinsic
def _row(typing: Any, array: Any, index: Any) -> Any:
    """The address of `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = context.make_array(array)(context, builder, args[0])
        return builder.add(
            builder.ptrtoint(parts.data, ir.IntType(64)), builder.mul(args[1], builder.extract_value(parts.strides, 0))
        )

    return types.int64(array, types.int64), generate


class StoppedError(Exception):
    """The class failed; its failure's number is in the home's words."""


@kernel
def block(
    home: int,
    state: Array,
    streams: Array,
    left: Array,
    controls: Array,
    obs: Array,
    masks: Array,
    infos: Array,
    rewards: Array,
    outcomes: Array,
    cursor: Array,
    resetting: bool,
) -> None:
    function, constants = heap.peek(home + 8 * (RESET if resetting else STEP)), heap.peek(home + 8 * CONSTANTS)
    for i in range(len(outcomes)):
        if resetting and outcomes[i] == RUNNING:
            continue
        heap.tidy(home)
        for j in range(infos.shape[1]):
            infos[i, j] = np.nan
        given = streams[i] & 0x7FFFFFFF if resetting else _row(controls, i)  # the seed that Python would be given
        rows = _row(obs, i), _row(masks, i), _row(infos, i), _row(rewards, i)
        result = _call(function, (home, constants, _row(state, i), given, left[i]) + rows)  # noqa: RUF005
        if result > 0:
            cursor[0] = i
            heap.poke(home + 8 * FAILURE, result)
            raise StoppedError
        if not resetting:
            outcomes[i] = -result
