"""What the program around an environment can see of it, or change in it. Compiled code works on data of its own."""

from __future__ import annotations

import collections
import contextlib
import copy
import dis
import functools
import gc
import itertools
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from upslope.compiler import hooks, object_graph
from upslope.compiler.facts import Facts
from upslope.compiler.types import MISSING
from upslope.envs.checks import reachable_state
from upslope.gym_wrappers import layers
from upslope.spaces import masks

_ATOMS = (int, float, str, bytes, np.generic, types.NoneType)
_ENDS = (*_ATOMS, type, types.ModuleType, types.FrameType, types.CodeType)
_READ_ALL = ("vars", "dump", "dumps", "asdict", "deepcopy")  # of an object's attributes
_MOST_WATCHED = 20_000  # items of shared containers. Larger data is left to the comparison, which costs less often.
_BYTES_PER_ITEM = 500  # of an array, which compares that much faster


def held_elsewhere(references: list[Any]) -> set[int]:
    """The ids of the parts of an environment that would outlive it. `references` has an item for each known holder."""
    gc.collect()
    things, inner = _inside(references)
    inner.update(map(id, references * 2))  # the holder's, and the list's
    things[0] = object()  # which shows how many references the counting itself takes
    counts = dict(zip(things, map(sys.getrefcount, things.values()), strict=True))
    roots = [things[key] for key, count in counts.items() if count - inner[key] > counts[0]]
    roots += [x for x in things.values() if issubclass(type(x), gymnasium.Env) and weakref.getweakrefcount(x)]
    return set(_inside(roots)[0])


def _inside(roots: list[Any]) -> tuple[dict[int, Any], collections.Counter[int]]:
    """All that some objects hold, by id, and how many references each has from the others."""
    things, counts = {id(root): root for root in roots}, collections.Counter[int]()
    waiting = list(things.values())
    while waiting:
        for part in _referents(waiting.pop()):
            counts[id(part)] += 1
            if id(part) not in things:
                things[id(part)] = part
                waiting.append(part)
    return things, counts


def _referents(thing: Any) -> list[Any]:
    if issubclass(type(thing), np.ndarray):  # which the collector does not look into
        parts = [thing.base, *(thing.flat if thing.dtype == object and thing.base is None else ())]
    elif type(thing) is types.FunctionType:
        parts = [thing.__closure__, thing.__defaults__, thing.__kwdefaults__]
    else:
        parts = gc.get_referents(thing)
    ends = {kind for kind in set(map(type, parts)) if issubclass(kind, _ENDS)}
    return [part for part in parts if type(part) not in ends]


def changed_by_playing(facts: Facts) -> list[object_graph.Entry]:
    """The objects that `reset` and `step` change, other than generators."""
    keys = [key for cell in facts.cells.values() if cell.root().changed for key in cell.root().sources]
    keys += [id(slot.holder) for slot in facts.slots.values() if slot.attribute]
    entries = map(facts.object_graph.entries.get, dict.fromkeys(keys))
    return [entry for entry in entries if entry and not isinstance(entry.value, object_graph.GENERATORS)]


def read_on_closing(env: Any, facts: Facts) -> list[str]:
    """What playing changes and closing may read, such as a log that it writes to a file."""
    functions = _called(env, lambda name: name in ("close", "__del__"))
    names, whole = _names(functions), {name for each in functions for name in _used_whole(each)}
    everything = "__dict__" in names or ("self" in whole and not names.isdisjoint(_READ_ALL))
    found = [x.name for x in facts.slots.values() if x.attribute and (everything or x.attribute in names)]
    entries, own = facts.object_graph.entries, set(map(id, layers(env)))
    changed = {id(entry.value) for entry in changed_by_playing(facts)} - own
    for holder in (entry.value for entry in entries.values() if object_graph.is_plain(type(entry.value))):
        for name, part in object_graph.attributes(holder).items():
            is_read = everything or name in (whole if object_graph.is_plain(type(part)) else names)
            waiting, seen = [part] * is_read, set(own)
            while waiting and id(waiting[-1]) not in changed:
                if (key := id(waiting.pop())) in entries and key not in seen:
                    seen.add(key)
                    waiting += entries[key].children
            found += [entries[id(part)].name] if waiting else []
    return found


def _used_whole(function: types.FunctionType) -> Iterator[str]:
    """The variables and attributes that it loads for more than to reach an attribute of theirs."""
    for code in reachable_state.codes(function.__code__):
        steps = (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
        for step, after in itertools.pairwise(steps):
            if step.opname.startswith(("LOAD_FAST", "LOAD_ATTR")):
                loaded = step.argval if isinstance(step.argval, tuple) else (step.argval,)  # two at once, since 3.13
                passes_on = after.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") or "JUMP" in after.opname
                yield from loaded[: -1 if passes_on else None]


def _called(env: Any, is_first: Callable[[str], bool]) -> list[types.FunctionType]:
    """The functions that those with certain names may call, going by names alone."""
    named = [item for layer in layers(env) for cls in type(layer).__mro__ for item in vars(cls).items()]
    named += [(name.rpartition(".")[2].partition("[")[0], thing) for name, thing in reachable_state.walk(env)]
    left = [(name, x) for name, x in named if type(x) is types.FunctionType and name != "unwrapped"]
    found, names = list[types.FunctionType](), set[str]()
    while called := [x for name, x in left if is_first(name) or name in names or x.__name__ in names]:
        left = [(name, x) for name, x in left if x not in called]
        found += called
        names = _names(found)
    return list(dict.fromkeys(found))


def _names(functions: Iterable[types.FunctionType]) -> set[str]:
    codes = (code for each in functions for code in reachable_state.codes(each.__code__))
    return {name for code in codes for name in (*code.co_names, *code.co_freevars)}


class _Watched(NamedTuple):
    name: str
    read: Callable[[], Any]
    write: Callable[[Any], object]
    same: Callable[[Any, Any], bool]


class SharedInputs:
    """What compiled code has read once, and the program can still change.

    Those are globals, class attributes, closures, and the objects that `other`, a second copy, holds too.
    """

    def __init__(self, env: Any, facts: Facts, other: object_graph.ObjectGraph) -> None:
        functions = _called(env, _is_played)
        names, entries = _names(functions), facts.object_graph.entries
        own = {id(entry.value) for entry in changed_by_playing(facts)}
        shared = [x for key, x in entries.items() if (x.shared or key in other.entries) and key not in own]
        watched = [x for function in functions for x in _variables(function, names)]
        for cls in dict.fromkeys(cls for entry in entries.values() for cls in type(entry.value).__mro__):
            watched += _attributes(cls.__name__, cls, vars(cls), names) if object_graph.is_plain(cls) else ()
        things, budget = [(entry.name, entry.value) for entry in shared], _MOST_WATCHED
        things += [(name, thing) for name, thing in reachable_state.walk(env) if _is_frame(thing)]
        for name, thing in sorted(things, key=lambda pair: _size(pair[1])):
            if (budget := budget - _size(thing)) >= 0:
                watched += _contents(name, thing, names)
        self._then = [(each, _copy_of(each)) for each in watched]

    def changed(self) -> list[str]:
        return [each.name for each, then in self._then if not each.same(each.read(), then)]

    @contextlib.contextmanager
    def as_they_were(self) -> Iterator[None]:
        changes = [(each, then, _copy_of(each)) for each, then in self._then if not each.same(each.read(), then)]
        with contextlib.ExitStack() as stack:
            for each, then, now in changes:
                stack.callback(each.write, now)
                each.write(then)
            yield


def _is_played(name: str) -> bool:
    return name in ("reset", "step", *masks.KEYS, "__call__", "__getitem__", "__post_init__")


def _copy_of(watched: _Watched) -> Any:
    return watched.read() if watched.same is _same else copy.copy(watched.read())


def _same(now: Any, then: Any) -> bool:
    return now is then or (type(now) is type(then) and issubclass(type(now), _ATOMS) and bool(now == then))


def _same_items(now: Any, then: Any) -> bool:
    pairs = [(now, then), *([(now.values(), then.values())] if isinstance(now, dict) else [])]
    return len(now) == len(then) and all(all(map(operator.is_, *x)) or all(map(_same, *x)) for x in pairs)


def _is_frame(thing: Any) -> bool:
    return object_graph.package(type(thing)) == "pandas" and type(thing).__name__ in ("DataFrame", "Series")


def _size(thing: Any) -> int:
    if _is_frame(thing):
        return 1 + 8 * int(thing.size) // _BYTES_PER_ITEM
    if isinstance(thing, np.ndarray):
        return 1 + thing.nbytes // _BYTES_PER_ITEM
    return 1 + (len(thing) if isinstance(thing, object_graph.CONTAINERS) else 0)


def _variables(function: types.FunctionType, names: set[str]) -> Iterator[_Watched]:
    code, outer = function.__code__, function.__globals__
    if function.__name__ == "__init__" or object_graph.package(function) == "gymnasium":
        return
    steps = (step for part in reachable_state.codes(code) for step in dis.get_instructions(part))
    for name in dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL" and step.argval in outer):
        yield _Watched(name, functools.partial(outer.get, name), functools.partial(outer.__setitem__, name), _same)
        if issubclass(type(outer[name]), type | types.ModuleType):
            yield from _attributes(name, outer[name], vars(outer[name]), names)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        read = functools.partial(gc.get_referents, cell)  # it may be empty
        yield _Watched(name, read, functools.partial(_fill, cell), _same_items)


def _fill(cell: types.CellType, contents: list[Any]) -> None:
    for value in contents:
        cell.cell_contents = value


def _attributes(title: str, holder: Any, known: Iterable[str], names: set[str]) -> Iterator[_Watched]:
    for name in (name for name in known if name in names or ("getattr" in names and not name.startswith("__"))):
        in_dict = issubclass(type(holder), type | types.ModuleType)
        read = functools.partial(vars(holder).get, name) if in_dict else functools.partial(hooks.stored, holder, name)
        yield _Watched(f"{title}.{name}", read, functools.partial(_assign, holder, name), _same)


def _assign(holder: Any, name: str, value: Any) -> None:
    if value is MISSING:
        delattr(holder, name)
    else:
        (setattr if isinstance(holder, type) else object.__setattr__)(holder, name, value)  # it may be frozen


def _contents(name: str, thing: Any, names: set[str]) -> Iterable[_Watched]:
    if isinstance(thing, np.ndarray):
        write = functools.partial(np.copyto, thing)
        return [_Watched(name, lambda: thing, write, lambda now, then: now.tobytes() == then.tobytes())]
    if _is_frame(thing):  # pandas has no public way to put a frame back as it was
        return [_Watched(name, lambda: thing, lambda frame: None, type(thing).equals)]
    if isinstance(thing, dict | list | set | collections.deque):
        same = operator.eq if isinstance(thing, set) else _same_items
        return [_Watched(name, lambda: thing, functools.partial(_refill, thing), same)]
    if not object_graph.is_plain(type(thing)):
        return []
    defaults = (key for cls in type(thing).__mro__[:-1] for key in vars(cls))
    return _attributes(name, thing, dict.fromkeys([*object_graph.attributes(thing), *defaults]), names)


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(items)
