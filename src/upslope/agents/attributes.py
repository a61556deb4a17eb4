"""Keeping the plain attributes of a module's copies, such as a temperature or a hidden state, level with its own."""

from __future__ import annotations

import collections
import copy
import gc
import itertools
import operator
import threading
import types
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

_TORCHS_OWN = frozenset(vars(torch.nn.Module())) | {"_flat_weights", "_flat_weight_refs"}
_OPAQUE = (type, types.ModuleType, torch.Tensor, np.ndarray)
_VALUES = operator.methodcaller("values")
_LOCK = threading.Lock()  # not the agents' own, which an update holds for long


class _Absent:
    """The value of an attribute that a layer does not have."""


def _plain(layer: torch.nn.Module) -> dict[str, Any]:
    return {name: value for name, value in vars(layer).copy().items() if name not in _TORCHS_OWN}


def _changes(before: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    return {
        name: now.get(name, _Absent) for name in before | now if now.get(name, _Absent) is not before.get(name, _Absent)
    }


def _put(holder: dict[str, Any], name: str, value: Any) -> None:
    if value is _Absent:
        holder.pop(name, None)
    else:
        holder[name] = value


def _refers(value: Any, parts: set[int]) -> bool:
    """Whether it leads to one of these layers or tensors, as a list of layers or a bound method does."""
    waiting, seen = [value], set()
    while waiting:
        if id(thing := waiting.pop()) in parts:
            return True
        if id(thing) not in seen and not isinstance(thing, _OPAQUE):
            seen.add(id(thing))
            if isinstance(thing, types.FunctionType):  # not its globals
                waiting += [*(thing.__closure__ or ()), *(thing.__defaults__ or ())]
            else:
                waiting += [thing()] if isinstance(thing, weakref.ref) else gc.get_referents(thing)
    return False


def _unshared(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    return copy.copy(value) if isinstance(value, list | dict | set | collections.deque | np.ndarray) else value


class Snapshot:
    """Tells quickly whether some dicts still hold the very same objects."""

    def __init__(self, holders: Iterable[Any]) -> None:
        self._holders = list(holders)
        self._values = self._now()

    def is_current(self) -> bool:
        return len(now := self._now()) == len(self._values) and all(map(operator.is_, now, self._values))

    def _now(self) -> list[Any]:
        return [*itertools.chain.from_iterable(map(_VALUES, self._holders))]


class Ledger:
    """Which of a layer's attributes its owner set, and which a copy's forward pass did. An agent's copies share it.

    What a pass sets is written back to the layer. Otherwise a `reset()` that sets None again would not show.
    """

    def __init__(self, layer: torch.nn.Module) -> None:
        self.layer, self.revision = layer, 0
        self.shown = _plain(layer)
        self.given = {name: (0, value) for name, value in self.shown.items()}  # each with its revision

    def refresh(self) -> None:
        if changes := _changes(self.shown, now := _plain(self.layer)):
            self.shown, self.revision = now, self.revision + 1
            self.given |= {name: (self.revision, value) for name, value in changes.items()}

    def write_back(self, name: str, value: Any) -> None:
        derived = any(f"{name}_{end}" in self.layer._parameters for end in ("v", "orig"))  # weight_norm and its kin
        if not derived and vars(self.layer).get(name, _Absent) is self.shown.get(name, _Absent):
            _put(vars(self.layer), name, value)
            _put(self.shown, name, value)


class Attributes:
    """Those of one copy. Unless it is `private`, it shares lists and tensors with the model, as it shares buffers.

    One that refers to the model's parts cannot be handed over, and takes a new copy: `pull` then gives False.
    """

    def __init__(self, model: torch.nn.Module, module: torch.nn.Module, ledgers: list[Ledger], private: bool) -> None:
        self._model, self._module, self._private = model, module, private
        scripted, parts = getattr(torch.jit, "ScriptModule", ()), self._parts(model)
        pairs = [
            pair for pair in zip(model.modules(), module.modules(), strict=False) if not isinstance(pair[0], scripted)
        ]
        with _LOCK:
            known = {id(ledger.layer): ledger for ledger in ledgers}
            ledgers[:] = [known.get(id(layer)) or Ledger(layer) for layer, _ in pairs]
            self._layers = [_Layer(ledger, layer) for ledger, (_, layer) in zip(ledgers, pairs, strict=True)]
            for each in self._layers:
                each.ledger.refresh()
                each.revision = each.ledger.revision
                each.tied = {name for name, value in each.ledger.shown.items() if _refers(value, parts)}
                self._take(each, each.ledger.shown)
        self._snapshots: tuple[Snapshot, Snapshot] | None = None  # of the model and of the copy, while they are level
        tied = [each.ledger.shown[name] for each in self._layers for name in each.tied]
        # Such an object may have changed inside, and only a new copy would show it.
        self.may_be_stale = any(
            not isinstance(x, types.FunctionType | types.MethodType) and not type(x).__module__.startswith("torch.")
            for x in tied
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_snapshots": None}  # a copied layer gets another dict

    def pull(self, restart: bool = False) -> bool:
        """Take what the owner has set since. With `restart`, also forget what this copy's passes set."""
        if not restart and self._snapshots and self._snapshots[0].is_current():
            return True
        with _LOCK:
            self._snapshots, theirs = None, Snapshot(vars(each.ledger.layer) for each in self._layers)
            for each in self._layers:
                each.ledger.refresh()
                given = each.ledger.given
                news = {name: value for name, (revision, value) in given.items() if revision > each.revision}
                if news and (news.keys() & each.tied or _refers(news, self._parts(self._model))):
                    return False
                if restart:
                    news = dict.fromkeys(each.held, _Absent) | {name: value for name, (_, value) in given.items()}
                if news:
                    each.revision = each.ledger.revision
                    self._take(each, news)
            self._snapshots = theirs, Snapshot(vars(each.layer) for each in self._layers)
        return True

    def push(self) -> None:
        """After a pass."""
        if self._snapshots and self._snapshots[1].is_current():
            return
        with _LOCK:
            self._snapshots = None
            for each in self._layers:
                if changes := _changes(each.held, now := _plain(each.layer)):
                    each.held = now
                    for name, value in changes.items():
                        usual = type(value) is torch.Tensor  # a hidden state needs no search
                        if name not in each.tied and (usual or not _refers(value, self._parts(self._module))):
                            each.ledger.write_back(name, value)

    def _take(self, each: _Layer, values: dict[str, Any]) -> None:
        for name in values.keys() - each.tied:
            _put(vars(each.layer), name, _unshared(values[name]) if self._private else values[name])
        each.held = _plain(each.layer)

    @staticmethod
    def _parts(module: torch.nn.Module) -> set[int]:
        return set(map(id, (*module.modules(), *module.parameters())))


class _Layer:
    """One layer of a copy."""

    def __init__(self, ledger: Ledger, layer: torch.nn.Module) -> None:
        self.ledger, self.layer, self.revision = ledger, layer, 0
        self.held: dict[str, Any] = {}  # its attributes before a pass
        self.tied: set[str] = set()  # those that refer to the model's parts
