"""Turns a NativeEnv's functions into one routine over a block of environments.

Engines call the routine by its address, so they are compiled once and serve every environment.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable
from types import CellType, FunctionType
from typing import Any

import numba
import numpy as np
from gymnasium import spaces
from numba import types
from numba.core import cgutils, errors
from numba.np.arrayobj import populate_array

from upslope.envs.native import diagnosis
from upslope.envs.native.env import NativeEnv, action_type
from upslope.envs.native.generator import generator
from upslope.interfaces import RUNNING, TERMINATED, Array
from upslope.jit import compiling
from upslope.jit.cache import cached
from upslope.jit.compiling import intrinsic

# state, streams, controls, obs, rewards, outcomes, cursor, and whether to reset rather than step
_SIGNATURE = types.void(
    types.float64[:, ::1],
    types.int64[::1],
    types.float64[:, ::1],
    types.float32[:, ::1],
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
        kind = convention.get_function_type(types.none, _SIGNATURE.args)
        block = builder.inttoptr(args[0], kind.as_pointer())
        values = cgutils.unpack_tuple(builder, args[1])
        status, _ = convention.call_function(builder, block, types.none, _SIGNATURE.args, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(address, types.Tuple(_SIGNATURE.args)), generate


@intrinsic
def _row(typing: Any, array: Any, index: Any, shape: Any) -> Any:
    """`array[index]` with a constant shape, so that the bounds checks of constant indices fold away."""
    kind = array.copy(ndim=len(shape))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole, row = (
            context.make_array(array)(context, builder, args[0]),
            context.make_array(kind)(context, builder),
        )
        sizes = cgutils.unpack_tuple(builder, args[2])
        item = context.get_constant(types.intp, array.dtype.bitwidth // 8)
        strides = [item]
        for size in reversed(sizes):
            strides.insert(0, builder.mul(strides[0], size))
        data = builder.gep(whole.data, [builder.mul(args[1], builder.sdiv(strides[0], item))])
        populate_array(row, data, sizes, strides[1:], item, meminfo=None)
        return row._getvalue()

    return kind(array, types.intp, shape), generate


def _with_callees(functions: Iterable[Any]) -> list[Callable[..., Any]]:
    """The plain functions among `functions`, and those that they call in turn."""
    found: list[Callable[..., Any]] = []
    waiting = list(functions)
    for function in waiting:
        plain = inspect.isfunction(function) and not (function.__module__ or "").startswith(("numpy", "numba"))
        if plain and function not in found:
            found.append(function)
            used = inspect.getclosurevars(function)
            waiting += [*used.globals.values(), *used.nonlocals.values()]
    return found


def _jitable(functions: list[Callable[..., Any]], checked: bool) -> dict[Any, Any]:
    """Compiled copies of plain functions that call one another, and see today's globals."""
    copies = {}
    for function in functions:
        cells = tuple(CellType(cell.cell_contents) for cell in function.__closure__ or ())
        copy = FunctionType(function.__code__, dict(function.__globals__), None, function.__defaults__, cells)
        copies[function] = numba.njit(
            copy, boundscheck=checked, forceinline=True, no_cpython_wrapper=True, **compiling.OPTIONS
        )

    def compiled(value: Any) -> Any:
        return copies.get(value, value) if inspect.isfunction(value) else value

    for copy in (dispatcher.py_func for dispatcher in copies.values()):
        copy.__globals__.update({name: compiled(value) for name, value in copy.__globals__.items()})
        for cell in copy.__closure__ or ():
            cell.cell_contents = compiled(cell.cell_contents)
    return copies


def compile_block(env: NativeEnv, built_in: bool) -> Any:
    """The compiled block of `env`. A user's is tried out and bounds-checked; a built-in one is cached on disk."""
    if not built_in:
        diagnosis.trial(env)
    functions = _with_callees(env.functions)
    compiled = _jitable(functions, checked=not built_in)
    reset, step, observe = (compiled.get(function, function) for function in env.functions)
    params, state_shape, obs_shape = env.params, env.state.shape, env.observation_space.shape
    action_shape = env.action_space.shape or (1,)
    action_size, obs_size = math.prod(action_shape), math.prod(obs_shape or ())

    if isinstance(env.action_space, spaces.Discrete):

        def action(controls: Array, i: int) -> Any:
            return int(controls[i, 0])
    elif action_type(env.action_space) is np.float64:

        def action(controls: Array, i: int) -> Any:
            return _row(controls, i, action_shape)
    else:

        def action(controls: Array, i: int) -> Any:
            whole = controls.view(np.int64)  # each control is replaced by its rounded value, in place
            for j in range(action_size):
                whole[i, j] = np.rint(controls[i, j])
            return _row(whole, i, action_shape)

    action = numba.njit(action, forceinline=True, no_cpython_wrapper=True, **compiling.OPTIONS)

    def block(
        state: Array,
        streams: Array,
        controls: Array,
        obs: Array,
        rewards: Array,
        outcomes: Array,
        cursor: Array,
        resetting: bool,
    ) -> None:
        compiling.use_widest_vectors()
        for i in range(len(outcomes) if resetting else 0):
            if outcomes[i] != RUNNING:
                cursor[0] = i
                for j in range(state_shape[0]):
                    state[i, j] = 0
                reset(_row(state, i, state_shape), params, generator(streams, i))
        for i in range(0 if resetting else len(outcomes)):
            if not built_in:  # a loop with no store of this kind, and no way to fail, can vectorise
                cursor[0] = i
            own = _row(state, i, state_shape)
            rewards[i], terminated = step(own, action(controls, i), params, generator(streams, i))
            outcomes[i] = TERMINATED if terminated else RUNNING
        for i in range(len(outcomes)):
            if not built_in:
                cursor[0] = i
                for j in range(obs_size):
                    obs[i, j] = 0
            observe(_row(state, i, state_shape), _row(obs, i, obs_shape), params)

    if built_in:  # this names its file in the cache
        block.__qualname__ = f"block_{env.functions[1].__module__.rpartition('.')[2]}"
    dispatcher = numba.njit(**compiling.OPTIONS)(block)
    try:
        (cached(dispatcher) if built_in else dispatcher).compile(_SIGNATURE)
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        raise diagnosis.explain(error, functions) from error
    return dispatcher.overloads[_SIGNATURE.args]


def address_of(compiled: Any) -> int:
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
