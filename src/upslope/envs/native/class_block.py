"""The block of a compiled class: one kernel, the same for every class, that calls its `reset` and `step`."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from upslope.compiler import coverage, heap
from upslope.compiler.translate.entry import ARGUMENTS
from upslope.interfaces import RUNNING, Array
from upslope.jit.compiling import helper, inline, intrinsic, kernel

# What follows the heap's own words. KNOWN points to `Branches.known`, and KEPT to the last recording. A row has ROW
# words, which from OWN on are the block's. Its first SAVED are kept from before each reset.
RESET, STEP, FAILURE, ROW, OWN, SAVED, KNOWN, ARM_WORDS, CONTROLS, LOG_STEPS, KEPT, REPORT = range(
    heap.WORDS, heap.WORDS + 12
)
# The block's words of a row: its constants, its index, where its controls are logged, and its steps so far. Then come
# those that were saved, and the scheduled values.
TABLE, COPY, LOG, AGE, INHERITED = range(5)
# A recording: then come the arms, the block's words of the row, and the controls.
EARLIER, KEY, STEPS, RECORDING = range(4)

_malloc = types.ExternalFunction("malloc", types.int64(types.int64))
_free = types.ExternalFunction("free", types.void(types.int64))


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


@inline
def _get(address: int, word: int) -> int:
    return heap.peek(address + 8 * word)  # type: ignore[no-any-return]


@inline
def _copy(target: int, source: int, words: int) -> int:
    for word in range(words):
        heap.poke(target + 8 * word, _get(source, word))
    return target + 8 * words


@helper
def _keep(home: int, own: int, key: int) -> None:
    """Record an episode as far as it has come, for Python to compare."""
    arms, known, words = home + 8 * (REPORT + coverage.ARMS), _get(home, KNOWN), _get(home, ARM_WORDS)
    steps = _get(own, AGE) if _get(own, AGE) <= _get(home, LOG_STEPS) else 0
    own_words, logged = _get(home, ROW) - _get(home, OWN), steps * _get(home, CONTROLS)
    recording = _malloc(8 * (RECORDING + words + own_words + logged))
    if not recording:
        raise MemoryError("the compiled environments ran out of memory")
    heap.poke(recording + 8 * EARLIER, _get(home, KEPT))
    heap.poke(recording + 8 * KEY, key)
    heap.poke(recording + 8 * STEPS, steps)
    heap.poke(home + 8 * KEPT, recording)
    _copy(_copy(_copy(recording + 8 * RECORDING, arms, words), own, own_words), _get(own, LOG), logged)
    for word in range(words):  # threads may race here, which at worst records an arm twice
        heap.poke(known + 8 * word, _get(known, word) | _get(arms, word))
    heap.poke(known + 8 * words, 1)


@kernel
def drop(home: int) -> None:
    """Free the recordings."""
    while heap.peek(home + 8 * KEPT):
        recording = _get(home, KEPT)
        heap.poke(home + 8 * KEPT, _get(recording, EARLIER))
        _free(recording)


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
    function, known, report = _get(home, RESET if resetting else STEP), _get(home, KNOWN), home + 8 * REPORT
    first, saved, words = _get(home, OWN), _get(home, SAVED), _get(home, ARM_WORDS)
    logged, size = _get(home, LOG_STEPS), _get(home, CONTROLS)
    for i in range(len(outcomes)):
        if resetting and outcomes[i] == RUNNING:
            continue
        heap.tidy(home)
        for j in range(infos.shape[1]):
            infos[i, j] = np.nan
        given = streams[i] & 0x7FFFFFFF if resetting else _row(controls, i)  # the seed that Python would be given
        own = _row(state, i) + 8 * first
        age = 0 if resetting else _get(own, AGE) + 1
        heap.poke(own + 8 * AGE, age)
        if resetting:
            _copy(own + 8 * INHERITED, _row(state, i), saved)
            for word in range(words):  # `reset` writes only the words of its own arms
                heap.poke(report + 8 * (coverage.ARMS + word), 0)
        elif age <= logged:
            _copy(_get(own, LOG) + 8 * size * (age - 1), given, size)
        rows = _row(obs, i), _row(masks, i), _row(infos, i), _row(rewards, i), own + 8 * (INHERITED + saved), report
        result = _call(function, (home, _get(own, TABLE), _row(state, i), given, left[i]) + rows)  # noqa: RUF005
        if result > 0:
            cursor[0] = i
            heap.poke(home + 8 * FAILURE, result)
            raise StoppedError
        if not resetting:
            outcomes[i] = -result
        news = 0
        for word in range(words):
            news |= _get(report, coverage.ARMS + word) & ~_get(known, word)
        if news:
            _keep(home, own, streams[i])
