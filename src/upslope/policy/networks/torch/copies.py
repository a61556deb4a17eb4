"""Copying a user's module, which may hold things that `copy.deepcopy` refuses or gets wrong."""

from __future__ import annotations

import collections
import copy
import types
from collections.abc import Iterator
from typing import Any

import torch

_CODE = (type, types.ModuleType, types.FunctionType)


def drop_graphs(value: Any, seen: set[int] | None = None) -> Any:
    """Detach every result that a forward pass left in a module, such as `self.features`: those cannot be copied."""
    if isinstance(value, torch.Tensor):
        return value if value.is_leaf else value.detach()
    seen = set() if seen is None else seen
    if isinstance(value, tuple):
        items = [drop_graphs(item, seen) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return getattr(value, "_make", type(value))(items)
    elif id(value) not in seen and not isinstance(value, _CODE):
        seen.add(id(value))
        holder: Any = value if isinstance(value, dict | list | collections.deque) else getattr(value, "__dict__", ())
        for key, old in list(holder.items() if hasattr(holder, "items") else enumerate(holder)):
            if (new := drop_graphs(old, seen)) is not old:
                holder[key] = new
    return value


def replica(module: torch.nn.Module, given: dict[int, Any] | None = None) -> torch.nn.Module:
    """A deep copy, with `given[id(thing)]` in place of each such thing. What has no copy, like a lock, is shared."""
    drop_graphs(module)
    memo = dict(given or {})
    try:
        other = copy.deepcopy(module, memo)
    except Exception:
        memo = {id(thing): thing for thing in _uncopyable(module)} | (given or {})
        other = copy.deepcopy(module, memo)
    for original, layer in zip(module.modules(), other.modules(), strict=False):
        if isinstance(layer, getattr(torch.jit, "ScriptModule", ())):  # PyTorch is removing TorchScript
            _mend_script(original, layer, memo)
        holders: list[dict[Any, Any]] = [vars(layer), layer._forward_hooks, layer._forward_pre_hooks]
        for holder in holders:
            holder.update({key: _rebound(x, memo) for key, x in holder.items() if isinstance(x, types.FunctionType)})
    return other


def _mend_script(original: torch.nn.Module, layer: torch.nn.Module, memo: dict[int, Any]) -> None:
    """TorchScript copies without looking at the memo, and leaves its copies tied to the originals by autograd."""
    for name, parameter in original.named_parameters(recurse=False):
        setattr(layer, name, copy.deepcopy(parameter, memo))
    for name, tensor in original.named_buffers(recurse=False):
        setattr(layer, name, tensor if id(original._buffers) in memo else copy.deepcopy(tensor, memo))


def _uncopyable(module: torch.nn.Module) -> Iterator[Any]:
    parts = [*module.modules(), *module.parameters(), *module.buffers()]
    for layer in module.modules():
        for value in vars(layer).values():
            try:
                copy.deepcopy(value, {id(part): part for part in parts})
            except Exception:
                yield value


def _rebound(function: Any, memo: dict[int, Any]) -> Any:
    """A function such as `lambda x: self.layer(x)`, made to use the copies of the layers that it names."""

    def moved(value: Any) -> Any:
        return memo.get(id(value), value)

    def moved_cell(cell: types.CellType) -> types.CellType:
        filled = cell != types.CellType()
        return types.CellType(moved(cell.cell_contents)) if filled and id(cell.cell_contents) in memo else cell

    cells, defaults = tuple(map(moved_cell, function.__closure__ or ())), tuple(map(moved, function.__defaults__ or ()))
    before = (*(function.__closure__ or ()), *(function.__defaults__ or ()))
    if all(new is old for new, old in zip((*cells, *defaults), before, strict=True)):
        return function
    other = types.FunctionType(function.__code__, function.__globals__, function.__name__, defaults, cells)
    other.__kwdefaults__, other.__dict__ = function.__kwdefaults__, dict(function.__dict__)
    return other
