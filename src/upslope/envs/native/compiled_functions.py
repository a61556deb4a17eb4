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
from upslope.envs.native.cache_key import stamp
from upslope.envs.native.env import NativeEnv, action_type
from upslope.envs.native.generator import generator
from upslope.envs.native.guards import Guarded
from upslope.envs.native.parameters import Parameters
from upslope.envs.native.stepping import SIGNATURE
from upslope.errors import RunError
from upslope.interfaces import RUNNING, TERMINATED, Array
from upslope.jit import compiling
from upslope.jit.cache import cached
from upslope.jit.compiling import intrinsic
from upslope.jit.linking import address_of
from upslope.spaces.actions import Actions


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
        item = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(array.dtype)))
        strides = [item]
        for size in reversed(sizes):
            strides.insert(0, builder.mul(strides[0], size))
        data = builder.gep(whole.data, [builder.mul(args[1], builder.sdiv(strides[0], item))])
        populate_array(row, data, sizes, strides[1:], item, meminfo=None)
        return row._getvalue()

    return kind(array, types.intp, shape), generate


def _inlined(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **compiling.OPTIONS, **options)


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
        checks = {"boundscheck": True, "pipeline_class": Guarded} if checked else {"boundscheck": False}
        copies[function] = _inlined(copy, **checks)

    def compiled(value: Any) -> Any:
        return copies.get(value, value) if inspect.isfunction(value) else value

    for copy in (dispatcher.py_func for dispatcher in copies.values()):
        copy.__globals__.update({name: compiled(value) for name, value in copy.__globals__.items()})
        for cell in copy.__closure__ or ():
            cell.cell_contents = compiled(cell.cell_contents)
    return copies


def _action_reader(env: NativeEnv) -> Any:
    action_shape = env.action_space.shape or (1,)
    action_size = math.prod(action_shape)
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

    return _inlined(action)


def _info_writer(numbers: list[Any]) -> Any:
    """Numba cannot loop over functions, so each one's writer calls that of those before it."""
    if not numbers:
        return _inlined(lambda state, params, row: None)
    earlier, number, place = _info_writer(numbers[:-1]), numbers[-1], len(numbers) - 1

    def write(state: Array, params: Any, row: Array) -> None:
        earlier(state, params, row)
        row[place] = number(state, params)

    return _inlined(write)


def _mask_writer(mask: Any, space: Any) -> Any:
    if mask is None:
        return _inlined(lambda state, params, row, last: None)
    sizes = tuple(Actions(space).sizes.tolist())

    def write(state: Array, params: Any, row: Array, last: bool) -> None:
        row[:], start = True, 0
        mask(state, row, params)
        for size in sizes:
            if not (last or row[start : start + size].any()):
                raise RunError("the action mask is all false, so no action is allowed; allow at least one")
            start += size

    return _inlined(write)


class FunctionsProgram:
    """The compiled block of `env`, which is cached on disk. Unless it is built in, it is tried out and checked.

    The params named in `scheduled` are read from the end of each environment's row of state. Info is written at
    an episode's end, or at `every_step`.
    """

    def __init__(self, env: NativeEnv, built_in: bool, scheduled: list[str], every_step: bool) -> None:
        if not built_in:
            diagnosis.trial(env)
        self.observation_space, self.state_size = env.observation_space, len(env.state)
        self.mask_size, self.info_names, self._parameters = (
            env.mask_size,
            list(env.info_functions),
            Parameters(env.params),
        )
        given = (*env.functions, env.mask_function, *env.info_functions.values())
        functions = _with_callees(given)
        compiled = _jitable(functions, checked=not built_in)
        parts = [compiled.get(function, function) for function in given]
        block = _block(env, parts, self._parameters, built_in, scheduled, every_step)
        sizes = env.state.shape, env.obs_shape, repr(env.action_space), tuple(scheduled), every_step
        name = stamp(built_in, given, self._parameters.built_in(), sizes)
        block.__qualname__ = f"block_{name}"  # this names its file in the cache
        self._dispatcher = numba.njit(**compiling.OPTIONS)(block)
        try:
            (cached(self._dispatcher) if name else self._dispatcher).compile(SIGNATURE)
        except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
            raise diagnosis.explain(error, functions) from error
        self.address = address_of(self._dispatcher.overloads[SIGNATURE.args])

    def allocate(self, state: Array) -> Parameters:
        return self._parameters


def _state_reader(size: int, parameters: Parameters, scheduled: list[str]) -> Any:
    """A function that gives one environment's own state and params."""
    shape, override = (size + len(scheduled),), parameters.overrider(scheduled)
    if not scheduled:
        return _inlined(lambda state, i, params: (_row(state, i, shape), params))
    return _inlined(lambda state, i, params: (_row(state, i, shape)[:size], override(params, _row(state, i, shape))))


def _block(
    env: NativeEnv, compiled: list[Any], parameters: Parameters, built_in: bool, scheduled: list[str], every_step: bool
) -> Any:
    reset, step, observe, mask, *numbers = compiled
    action, read, extras = _action_reader(env), parameters.reader(), bool(mask or numbers)
    write_mask, write_info = _mask_writer(mask, env.action_space), _info_writer(numbers)
    state_shape, obs_shape, obs_size = env.state.shape, env.obs_shape, math.prod(env.obs_shape)
    whole = not isinstance(env.action_space, spaces.Discrete) and action_type(env.action_space) is np.int64
    rounded = whole * math.prod(env.action_space.shape or ())
    own_of = _state_reader(len(env.state), parameters, scheduled)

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
        compiling.use_widest_vectors()
        shared = read(home)
        for i in range(len(outcomes) if resetting else 0):
            if outcomes[i] != RUNNING:
                cursor[0] = i
                for j in range(state_shape[0]):
                    state[i, j] = 0
                own, params = own_of(state, i, shared)
                reset(own, params, generator(streams, i))
        for i in range(0 if resetting else len(outcomes)):
            if not built_in:  # a loop with no store of this kind, and no way to fail, can vectorise
                cursor[0] = i
            own, params = own_of(state, i, shared)
            rewards[i], terminated = step(own, action(controls, i), params, generator(streams, i))
            outcomes[i] = TERMINATED if terminated else RUNNING
            for j in range(rounded):  # back to floats, for whatever reads the controls after the step
                controls[i, j] = controls.view(np.int64)[i, j]
        for i in range(len(outcomes)):
            if resetting and outcomes[i] == RUNNING:  # its observation may have noise on it
                continue
            if not built_in:
                cursor[0] = i
                for j in range(obs_size):
                    obs[i, j] = 0
            own, params = own_of(state, i, shared)
            observe(own, _row(obs, i, obs_shape), params)
        for i in range(len(outcomes) if extras else 0):
            cursor[0] = i
            own, params = own_of(state, i, shared)
            last = not resetting and (outcomes[i] != RUNNING or left[i] <= 0)
            if resetting or outcomes[i] == RUNNING:  # DQN bootstraps over the mask at a time limit
                write_mask(own, params, masks[i], last)
            if last or (every_step and not resetting):
                write_info(own, params, infos[i])

    return block
