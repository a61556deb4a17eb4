"""Writing what `reset` and `step` return into the rows that the engines read, as the Python adapter does."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces, wrappers

from upslope.compiler.registry import methods_of
from upslope.compiler.translate import functions
from upslope.spaces.masks import KEYS


def write_observation(space: Any, obs: Any, row: Any, start: Any) -> Any:
    """Flatten `obs` into `row` from `start` on, and give where it ends."""
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            start = write_observation(part, obs[key], row, start)
        return start
    if isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            start = write_observation(part, obs[index], row, start)
        return start
    if isinstance(space, spaces.Discrete):
        return _one_hot(obs.item() if isinstance(obs, np.ndarray) else obs, int(space.start), int(space.n), row, start)
    return functions.split(_write_numbers, space, obs, row, start)


def _write_numbers(space: Any, obs: Any, row: Any, start: Any) -> Any:
    size = int(np.prod(space.shape))
    values = np.ravel(obs if isinstance(obs, np.ndarray) else np.array(obs, float))
    if len(values) != size:
        raise ValueError("the observation does not fit its space")
    if not isinstance(space, spaces.MultiDiscrete):
        row[start : start + size] = values
        return start + size
    for value, first, count in zip(values, space.start.ravel(), space.nvec.ravel()):  # noqa: B905
        start = _one_hot(value, first, count, row, start)
    return start


def _one_hot(value: Any, first: Any, count: Any, row: Any, start: Any) -> Any:
    if not (first <= value < first + count and value == int(value)):
        raise ValueError("the observation does not fit its space")
    row[start : start + count] = 0
    row[start + int(value) - first] = 1
    return start + count


def _flags(mask: Any, space: Any) -> Any:
    if isinstance(mask, dict):
        return np.concatenate([_flags(mask.get(key, ()), part) for key, part in space.spaces.items()])
    if isinstance(mask, (list, tuple)) and len(mask) and not functions.is_number(mask[0]):
        return np.concatenate([_flags(part, space) for part in mask])
    return np.ravel(np.asarray(mask, bool))


def _given(info: Any, key: Any) -> Any:
    return info.get(key) if isinstance(info, dict) and functions.may_have_key(info, key) else None


def find_mask(info: Any, env: Any, name: Any, is_method: Any, obs: Any, path: Any) -> Any:
    """From the info, or else that method or attribute of `env`, or else the observation. None if there is none."""
    mask = _given(info, KEYS[0])
    if mask is None:
        mask = _given(info, KEYS[1])
    if mask is None and env is not None:
        mask = getattr(env, name)() if is_method else getattr(env, name)
        mask = None if isinstance(mask, bool) else mask  # a setting that has a mask's name
    if mask is None and path:
        mask = obs
        for key in path:
            mask = mask[key]
    return mask


def _allows_something(flags: Any, sizes: Any) -> Any:
    start = 0
    for size in sizes:
        if not any(flags[start : start + size]):
            return False
        start += size
    return True


def write_mask(mask: Any, space: Any, sizes: Any, row: Any) -> Any:
    if mask is None:
        row[:] = True
        return
    flags = _flags(mask, space)
    if len(flags) != len(row):
        raise ValueError("the action mask needs one flag for each option")
    if not _allows_something(flags, sizes):
        raise ValueError("the action mask is all false, so no action is allowed; allow at least one")
    row[:] = flags


def write_final_mask(sources: Any, space: Any, sizes: Any, row: Any) -> Any:
    """At a time limit, where DQN bootstraps over it. A mask that is missing or unusable leaves the one before."""
    try:
        mask = find_mask(*sources)
        if mask is not None:
            functions.split(write_mask, mask, space, sizes, row)
    except Exception:  # a method may not expect to be called past the end
        return


def only_number(array: Any) -> Any:
    """That of an array with one element. NaN stands for no number."""
    return float(np.ravel(array)[0]) if array.size == 1 else np.nan


def read_action(space: Any, controls: Any, starts: Any, nested: Any) -> Any:
    """A member of the space. `starts` is nested as the space is, and says where each part lies in `controls`."""
    if isinstance(space, spaces.Dict):
        return {key: read_action(part, controls, starts[key], True) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple([read_action(part, controls, starts[index], True) for index, part in enumerate(space.spaces)])
    if isinstance(space, spaces.Discrete):
        return int(controls[starts]) if nested else space.dtype.type(controls[starts])
    values = controls[starts : starts + int(np.prod(space.shape))]
    return (values if space.dtype.kind == "f" else np.rint(values)).astype(space.dtype).reshape(space.shape)


@methods_of(wrappers.PassiveEnvChecker)
class Unchecked:
    def reset(self: Any, **named: Any) -> Any:
        return self.env.reset(**named)

    def step(self: Any, action: Any) -> Any:
        return self.env.step(action)
